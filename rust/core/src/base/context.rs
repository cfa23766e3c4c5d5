//! The execution context of a call: SIMD level, thread count and cancellation.
//!
//! Threads are scoped to one call, so `fork()` cannot invalidate a thread pool.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use bytemuck::Zeroable;
use fearless_simd::Level as SimdLevel;

use crate::base::error::{Error, Result};
use crate::base::memory;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Loop iterations between two cancellation checks.
pub const STEPS_PER_CHECK: usize = 1 << 12;

/// Polls `should_cancel` at most once per [`POLL_INTERVAL`], and only on the thread that created the token.
pub struct CancellationToken<'a> {
    should_cancel: &'a (dyn Fn() -> bool + Sync),
    calling_thread: Thread,
    last_poll_time: Mutex<Instant>,
    is_cancelled: AtomicBool,
}

impl<'a> CancellationToken<'a> {
    pub fn new(should_cancel: &'a (dyn Fn() -> bool + Sync)) -> Self {
        let last_poll_time = Mutex::new(Instant::now());
        Self {
            should_cancel,
            calling_thread: thread::current(),
            last_poll_time,
            is_cancelled: AtomicBool::new(false),
        }
    }

    /// Creates a token that is never cancelled.
    pub fn never() -> Self {
        Self::new(&|| false)
    }

    pub fn check(&self) -> Result<()> {
        if thread::current().id() == self.calling_thread.id() {
            let mut last_poll_time = self.last_poll_time.lock().unwrap_or_else(PoisonError::into_inner);
            if last_poll_time.elapsed() >= POLL_INTERVAL {
                self.is_cancelled.fetch_or((self.should_cancel)(), Relaxed);
                *last_poll_time = Instant::now();
            }
        }
        if self.is_cancelled.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Calls [`Self::check`] once every [`STEPS_PER_CHECK`] values of `step`, for loops with cheap
    /// iterations.
    #[inline]
    pub fn check_periodically(&self, step: usize) -> Result<()> {
        if step % STEPS_PER_CHECK == STEPS_PER_CHECK - 1 { self.check() } else { Ok(()) }
    }
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub simd: SimdLevel,
    /// The number of threads to use, which the caller has already limited to suit the input size.
    pub thread_count: usize,
    pub cancellation: &'a CancellationToken<'a>,
}

impl<'a> Context<'a> {
    pub fn new(thread_count: usize, cancellation: &'a CancellationToken<'a>) -> Self {
        Self { simd: SimdLevel::new(), thread_count, cancellation }
    }

    /// Applies `process` to every item in parallel, and returns the results in input order. If there are more
    /// threads than items, the context passed to `process` gets the surplus.
    pub fn parallel_map<I: Send, R: Send>(
        self,
        items: impl ExactSizeIterator<Item = I> + Send,
        process: impl Fn(I, Self) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let worker_count = self.thread_count.min(items.len()).max(1);
        let item_context = Self { thread_count: self.thread_count / worker_count, ..self };
        let mut results = memory::with_capacity(items.len())?;
        results.resize_with(items.len(), || None);
        let queue = Mutex::new(items.zip(&mut results));
        let next_item = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        self.run_on_threads(worker_count, &|| {
            while let Some((item, result)) = next_item() {
                // On an error, drain the queue so that the other threads start no further item.
                *result = Some(process(item, item_context).inspect_err(|_| while next_item().is_some() {})?);
            }
            Ok(())
        })?;
        drop(queue);
        memory::collect(results.into_iter().map(|result| result.expect("every item has been processed")))
    }

    /// Splits `0..length` into one range per thread, and applies `process` to the ranges in parallel.
    pub fn map_ranges<R: Send>(
        self,
        length: usize,
        process: impl Fn(Range<usize>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let range_count = self.thread_count.min(length).max(1);
        self.parallel_map(0..range_count, |index, _| {
            process(index * length / range_count..(index + 1) * length / range_count)
        })
    }

    /// Like [`Self::map_ranges`], but concatenates the results in order.
    pub fn flat_map_ranges<R: Send>(
        self,
        length: usize,
        process: impl Fn(Range<usize>) -> Result<Vec<R>> + Sync,
    ) -> Result<Vec<R>> {
        let mut parts = self.map_ranges(length, process)?.into_iter();
        let mut items = parts.next().unwrap_or_default();
        items.try_reserve(parts.as_slice().iter().map(Vec::len).sum())?;
        parts.for_each(|part| items.extend(part));
        Ok(items)
    }

    /// Allocates `row_count` rows of `width` elements, and writes them in parallel. `write_rows` gets the
    /// index of a first row, and the zeroed elements of consecutive rows.
    pub fn build_rows<T: Zeroable + Send>(
        self,
        [row_count, width]: [usize; 2],
        write_rows: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<Vec<T>> {
        let mut items = memory::zeroed(row_count * width)?;
        let rows_per_thread = row_count.div_ceil(self.thread_count.max(1));
        self.parallel_map(items.chunks_mut(rows_per_thread * width).enumerate(), |(index, rows), _| {
            write_rows(index * rows_per_thread, rows);
            Ok(())
        })?;
        Ok(items)
    }

    /// Runs `job` on this thread and on `worker_count - 1` spawned threads, or fewer if spawning fails.
    ///
    /// `job` is a trait object so that the threading code is compiled once, not per caller and pixel type.
    fn run_on_threads(self, worker_count: usize, job: &(dyn Fn() -> Result<()> + Sync)) -> Result<()> {
        if worker_count == 1 {
            return job();
        }
        let calling_thread = thread::current();
        let finished_count = AtomicUsize::new(0);
        let run_worker = || {
            let result = job();
            finished_count.fetch_add(1, Relaxed);
            calling_thread.unpark();
            result
        };
        thread::scope(|scope| {
            let handles: Vec<_> = (1..worker_count)
                .map_while(|_| thread::Builder::new().spawn_scoped(scope, run_worker).ok())
                .collect();
            let mut result = job();
            // Only the calling thread can poll for cancellation, so it keeps polling while it waits.
            while finished_count.load(Relaxed) < handles.len()
                && !handles.iter().all(thread::ScopedJoinHandle::is_finished)
            {
                thread::park_timeout(POLL_INTERVAL);
                result = self.cancellation.check().and(result);
            }
            for handle in handles {
                result = result.and(handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            result
        })
    }
}

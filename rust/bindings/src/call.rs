//! Runs the core without the GIL, and converts errors and panics to Python exceptions.

use std::cell::Cell;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use matchdown_core::base::context::{CancellationToken, Context};
use matchdown_core::base::error::{Error, Result};
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::{create_exception, import_exception};

/// The minimum input size per thread. Below it, starting a thread costs more than it saves.
const BYTES_PER_THREAD: usize = 2 << 20;
const CORE_COUNT_TTL: Duration = Duration::from_millis(100);

import_exception!(matchdown.errors, InvalidFileError);
import_exception!(matchdown.errors, InvalidLabelsError);
import_exception!(matchdown.errors, SizeLimitError);
create_exception!(matchdown._core, NegativeZeroError, PyValueError, "The labels contain -0.0.");

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(get_default_thread_count, module)?)?;
    module.add("NegativeZeroError", module.py().get_type::<NegativeZeroError>())
}

/// Returns the number of threads to use for `input_bytes`, up to `requested` or the default thread count.
pub fn choose_thread_count(input_bytes: usize, requested: Option<usize>) -> usize {
    match input_bytes / BYTES_PER_THREAD {
        0 | 1 => 1,
        max_useful => max_useful.min(requested.unwrap_or_else(get_default_thread_count)),
    }
}

/// Returns the number of cores available to this process, capped by `OMP_NUM_THREADS`.
#[pyfunction]
fn get_default_thread_count() -> usize {
    let core_count = get_core_count();
    // OpenMP allows a list, of which the first entry is the outermost level.
    let cap =
        std::env::var("OMP_NUM_THREADS").ok().and_then(|text| text.split(',').next()?.trim().parse().ok());
    cap.map_or(core_count, |cap: NonZero<usize>| core_count.min(cap.get()))
}

/// `available_parallelism` reads cgroup files, which takes as long as a small map, so its result is cached
/// per thread for [`CORE_COUNT_TTL`].
fn get_core_count() -> usize {
    thread_local!(static CACHE: Cell<Option<(Instant, usize)>> = const { Cell::new(None) });
    let cached = CACHE.get().filter(|(queried_at, _)| queried_at.elapsed() < CORE_COUNT_TTL);
    let query = || (Instant::now(), std::thread::available_parallelism().map_or(1, NonZero::get));
    let entry @ (_, core_count) = cached.unwrap_or_else(query);
    CACHE.set(Some(entry));
    core_count
}

pub fn run_without_gil<R: Send>(
    py: Python<'_>,
    thread_count: usize,
    work: impl FnOnce(Context) -> Result<R> + Send,
) -> PyResult<R> {
    let signal = OnceLock::new();
    #[expect(clippy::redundant_closure_for_method_calls, reason = "the method is bound to one lifetime")]
    let should_cancel =
        || Python::attach(|py| py.check_signals()).map_err(|error| signal.set(error)).is_err();
    let result = py.detach(|| {
        catch_unwind(AssertUnwindSafe(|| {
            work(Context::new(thread_count, &CancellationToken::new(&should_cancel)))
        }))
    });
    if let Some(error) = signal.into_inner() {
        return Err(error);
    }
    let to_internal_error = |_| {
        PyRuntimeError::new_err(
            "internal error in matchdown: this is a bug, unless the input was modified during the call",
        )
    };
    result.map_err(to_internal_error)?.map_err(|error| to_py_error(&error))
}

pub fn to_py_error(error: &Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::OutOfMemory => PyMemoryError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(message),
        Error::NegativeZero => NegativeZeroError::new_err(message),
        Error::NonIntegerLabel(_) | Error::InfeasibleQuotas => InvalidLabelsError::new_err(message),
        Error::TooLarge { .. } => SizeLimitError::new_err(message),
        Error::InvalidSummary => InvalidFileError::new_err(message),
    }
}

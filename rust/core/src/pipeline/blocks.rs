//! Partitions an in-memory map into cell-aligned blocks for parallel processing.

use std::ops::Range;

use super::{Job, Level, Source};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Pixel;
use crate::geometry::{Block, Grid};

/// Larger maps are split even for one thread, which bounds the number of runs in memory.
const MAX_BLOCK_PIXELS: usize = 1 << 25;
/// The runs of a block of this size fit in memory that the allocator reuses, which avoids page faults.
const PREFERRED_BLOCK_PIXELS: usize = 1 << 22;
/// With fewer planes per block, merging the seams costs more than those page faults.
const MIN_BLOCK_PLANES: usize = 64;
/// The bytes that the calling thread processes while a spawned thread starts.
const HEAD_START_BYTES: usize = 768 << 10;

/// Block boundaries along `axis`, from 0 to its length. Each is a cell boundary on every level.
pub(super) struct BlockPartition {
    pub axis: usize,
    boundaries: Vec<usize>,
}

/// The target cells of one block on a grid: one contiguous slice, or one slice per layer.
type TargetSlices<'a, T> = (&'a Grid, Vec<&'a mut [T]>);

impl BlockPartition {
    /// Splits between planes, so that each block is contiguous in memory. A volume with too few planes to
    /// balance the threads is split between rows.
    pub fn new<T: Pixel>(job: Job<T>, levels: &[Level<T>]) -> Self {
        let plane_count = job.layout.shape[0];
        let thread_count = job.context.thread_count;
        let [min_count, preferred_count] = [MAX_BLOCK_PIXELS, PREFERRED_BLOCK_PIXELS]
            .map(|block_pixels| job.pixels.len().div_ceil(block_pixels));
        let block_count =
            min_count.max(preferred_count.min(plane_count / MIN_BLOCK_PLANES)).next_multiple_of(thread_count);
        let by_planes = Self::along_axis(0, block_count, job, levels);
        if by_planes.max_block_fraction() * thread_count as f64 > 1.25 {
            let by_rows = Self::along_axis(1, min_count.next_multiple_of(thread_count), job, levels);
            if by_rows.max_block_fraction() < by_planes.max_block_fraction() {
                return by_rows;
            }
        }
        by_planes
    }

    /// Splits `axis` into at most `block_count` blocks of similar size.
    fn along_axis<T: Pixel>(axis: usize, block_count: usize, job: Job<T>, levels: &[Level<T>]) -> Self {
        let length = job.layout.shape[axis];
        let block_count = block_count.min(length);
        let head_start = HEAD_START_BYTES / (size_of_val(job.pixels) / length);
        let head_start = if block_count == job.context.thread_count { head_start.min(length / 4) } else { 0 };
        let is_boundary =
            |&pixel: &usize| levels.iter().all(|level| level.grid.axes[axis].is_cell_start(pixel));
        let inner = (1..block_count).filter_map(|block| {
            let ideal = head_start + block * (length - head_start) / block_count;
            let max_shift = (length - head_start) / block_count / 2;
            (0..=max_shift).flat_map(|step| [ideal + step, ideal - step]).find(is_boundary)
        });
        let mut boundaries: Vec<_> = [0].into_iter().chain(inner).chain([length]).collect();
        boundaries.dedup();
        Self { axis, boundaries }
    }

    fn iter_spans(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.boundaries.array_windows().map(|&[start, end]| start..end)
    }

    /// Returns the fraction of the map in the largest block.
    pub fn max_block_fraction(&self) -> f64 {
        self.iter_spans().map(|span| span.len()).max().unwrap_or(0) as f64
            / self.boundaries[self.boundaries.len() - 1] as f64
    }

    /// Runs `process` on each block in parallel. It must write the block's cells of every level.
    pub fn map_blocks<T: Pixel, R: Send>(
        &self,
        job: Job<T>,
        levels: &mut [Level<T>],
        process: impl Fn(Source<T>, &mut [Level<T>], Context) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        if self.iter_spans().len() == 1 {
            let source =
                Source { pixels: job.pixels, layout: job.layout, block: Block::from_layout(job.layout) };
            return Ok(vec![process(source, levels, job.context)?]);
        }
        let blocks = self.iter_spans().zip(self.split_targets(levels)?);
        job.context.parallel_map(blocks, |(span, mut targets), context| {
            let layout = job.layout;
            let mut block = Block::from_layout(job.layout);
            block.origin[self.axis] = span.start;
            block.shape[self.axis] = span.len();
            let pixels = &job.pixels
                [layout.offset(block.origin)..=layout.offset([0, 1, 2].map(|axis| block.end(axis) - 1))];
            // A block whose target cells are not contiguous writes to a temporary buffer.
            let get_buffer_size = |slices: &[&mut [T]]| {
                if slices.len() > 1 { slices.len() * slices[0].len() } else { 0 }
            };
            let mut buffers = targets
                .iter()
                .map(|(_, slices)| memory::zeroed(get_buffer_size(slices)))
                .collect::<Result<Vec<_>>>()?;
            let mut levels: Vec<_> = (targets.iter_mut().zip(&mut buffers))
                .map(|((grid, slices), buffer)| Level {
                    grid,
                    target: if buffer.is_empty() { slices[0] } else { buffer },
                })
                .collect();
            let result = process(Source { pixels, layout, block }, &mut levels, context)?;
            for ((_, slices), buffer) in targets.into_iter().zip(buffers) {
                let layers = buffer.chunks_exact(slices[0].len());
                slices.into_iter().zip(layers).for_each(|(slice, layer)| slice.copy_from_slice(layer));
            }
            Ok(result)
        })
    }

    /// Splits the target of each level into the slices of each block.
    fn split_targets<'a, T>(&self, levels: &'a mut [Level<T>]) -> Result<Vec<Vec<TargetSlices<'a, T>>>> {
        let mut blocks: Vec<Vec<_>> = self.iter_spans().map(|_| Vec::new()).collect();
        for Level { grid, target } in levels {
            let axis_cells = grid.axes[self.axis];
            let shape = &grid.target.shape[self.axis..];
            for block in &mut blocks {
                block.push((*grid, Vec::new()));
            }
            for mut remainder in target.chunks_exact_mut(shape.iter().product()) {
                for (span, block) in self.iter_spans().zip(&mut blocks) {
                    let cells = axis_cells.cell_index(span.end - 1) + 1 - axis_cells.cell_index(span.start);
                    let slice;
                    (slice, remainder) = remainder.split_at_mut(cells * shape[1..].iter().product::<usize>());
                    let level = block.len() - 1;
                    block[level].1.try_push(slice)?;
                }
            }
        }
        Ok(blocks)
    }
}

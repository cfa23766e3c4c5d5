//! Run-length encoding of rows of labels.

use std::ops::Range;

use crate::base::context::Context;
use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory::{self, FallibleVec};
use crate::regions::WORD_BITS;

/// The number of rows that a linear search compares at a time.
const ROW_WINDOW: usize = 8;

/// The runs of a block, in row-major order.
pub struct Runs {
    pub shape: [usize; 3],
    /// The index of the first run of each row, followed by the total run count.
    pub rows: Vec<u32>,
    /// The exclusive end column of each run.
    pub ends: Vec<u32>,
    /// The region of each run.
    pub regions: Vec<u32>,
}

/// The runs of one block, and its number of pieces.
pub type BlockRuns = (Runs, usize);

impl Runs {
    pub fn new(shape: [usize; 3]) -> Result<Self> {
        let mut rows = memory::with_capacity(shape[0] * shape[1] + 1 + WORD_BITS)?;
        rows.push(0);
        Ok(Self { shape, rows, ends: Vec::new(), regions: Vec::new() })
    }

    /// Concatenates `blocks`, which must be consecutive along axis 0 or 1 and cover `shape`. `region_of_piece`
    /// has the region of each piece of the first block, then of the second, and so on.
    pub(crate) fn concatenate(
        shape: [usize; 3],
        blocks: &[BlockRuns],
        region_of_piece: &[u32],
        context: Context,
    ) -> Result<Self> {
        let run_count = blocks.iter().map(|(block, _)| block.count()).sum();
        check_limit(MAX_COUNT, run_count, "runs of equal pixels")?;
        let mut runs = Self {
            shape,
            rows: memory::zeroed(shape[0] * shape[1] + 1)?,
            ends: memory::zeroed(run_count)?,
            regions: memory::zeroed(run_count)?,
        };
        // Blocks that are split along axis 1 are interleaved plane by plane.
        let slice_count =
            if blocks.iter().any(|(block, _)| block.shape[1] < shape[1]) { shape[0] } else { 1 };
        let mut remainders = [&mut runs.rows[1..], &mut runs.ends[..], &mut runs.regions[..]];
        let mut run_offset = 0;
        let mut slices = Vec::new();
        for slice_index in 0..slice_count {
            let mut first_piece = 0;
            for (block, piece_count) in blocks {
                let row_count = block.row_count() / slice_count;
                let rows = &block.rows[slice_index * row_count..][..=row_count];
                let run_range = rows[0] as usize..rows[row_count] as usize;
                let lengths = [row_count, run_range.len(), run_range.len()];
                let outputs = [0, 1, 2].map(|index| {
                    remainders[index].split_off_mut(..lengths[index]).expect("blocks fit `shape`")
                });
                slices.try_push((block, rows, &region_of_piece[first_piece..], run_offset, outputs))?;
                run_offset += run_range.len() as u32;
                first_piece += piece_count;
            }
        }
        context.parallel_map(
            slices.into_iter(),
            |(block, rows, region_of_piece, run_offset, outputs), _| {
                let [next_rows, ends, regions] = outputs;
                for (next_row, &first) in next_rows.iter_mut().zip(&rows[1..]) {
                    *next_row = first - rows[0] + run_offset;
                }
                ends.copy_from_slice(&block.ends[rows[0] as usize..][..ends.len()]);
                for (region, &piece) in regions.iter_mut().zip(&block.regions[rows[0] as usize..]) {
                    *region = region_of_piece[piece as usize];
                }
                Ok(())
            },
        )?;
        Ok(runs)
    }

    #[inline]
    pub fn row_count(&self) -> usize {
        self.rows.len() - 1
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.rows[self.row_count()] as usize
    }

    #[inline]
    pub fn row(&self, row: usize) -> Range<usize> {
        self.rows[row] as usize..self.rows[row + 1] as usize
    }

    pub fn find_row(&self, run: usize) -> usize {
        self.rows.partition_point(|&first| first as usize <= run) - 1
    }

    /// Returns the row of `run` by linear search from `row`, for runs visited in ascending order.
    #[inline]
    pub fn find_row_from(&self, mut row: usize, run: usize) -> usize {
        // Counting a whole window has no branch per row, and is vectorized.
        while let Some(window) = self.rows[row + 1..].first_chunk::<ROW_WINDOW>() {
            let row_count = window.iter().map(|&next| u32::from(next <= run as u32)).sum::<u32>() as usize;
            row += row_count;
            if row_count < ROW_WINDOW {
                return row;
            }
        }
        row + self.rows[row + 1..].iter().take_while(|&&next| next as usize <= run).count()
    }

    /// Returns the column range of `run`.
    #[inline]
    pub fn span(&self, run: usize) -> Range<usize> {
        let previous_end = if run == 0 { 0 } else { self.ends[run - 1] as usize };
        (if previous_end == self.shape[2] { 0 } else { previous_end })..self.ends[run] as usize
    }

    /// Iterates over the column range and the region of each run of `row`.
    #[inline]
    pub fn iter_spans(&self, row: usize) -> impl Iterator<Item = (Range<usize>, u32)> {
        let runs = self.row(row);
        let mut start = 0;
        let pairs = self.ends[runs.clone()].iter().zip(&self.regions[runs]);
        pairs.map(move |(&end, &region)| (std::mem::replace(&mut start, end as usize)..end as usize, region))
    }

    /// Returns the run of `row` that contains `column`, by binary search.
    #[inline]
    pub fn find_run(&self, row: usize, column: usize) -> usize {
        self.rows[row] as usize + self.ends[self.row(row)].partition_point(|&end| end as usize <= column)
    }

    /// Advances the cursor `run` to the run that contains `column`, for columns visited in ascending order.
    #[inline]
    pub fn advance(&self, run: &mut usize, column: usize) -> usize {
        while self.ends[*run] as usize <= column {
            *run += 1;
        }
        *run
    }

    /// Removes the padding entries that the scanner appends.
    pub fn trim(&mut self) {
        self.ends.truncate(self.count());
        self.regions.truncate(self.count());
    }
}

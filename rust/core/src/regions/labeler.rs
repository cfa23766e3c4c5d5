//! Labels the regions of a block incrementally, one stripe of rows at a time.

use fearless_simd::Level as SimdLevel;

use super::linking::Linker;
use super::numbering::Numbering;
use super::scan::Scanner;
use super::{Regions, Runs, WORD_BITS};
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Pixel;
use crate::geometry::{Block, Layout};

/// Selects which runs of one label belong to the same region.
#[derive(Clone, Copy)]
pub enum LinkMode {
    /// All runs of a label. Unless `measure_areas` is set, areas stay 0 until
    /// [`Regions::complete_measurements`] computes those that are needed.
    WholeLabels { measure_areas: bool },
    /// Runs that are adjacent under this connectivity.
    Connected(usize),
    /// Like `Connected`, but skips diagonally adjacent rows, which [`super::diagonals`] links later.
    DeferDiagonals(usize),
}

enum PieceAssigner {
    Numbered(Numbering, bool),
    Linked(Linker),
}

impl PieceAssigner {
    /// Assigns a piece to each run from `first_row` on. `last_pixels` has each run's index into `labels`.
    fn add_stripe<T: Pixel>(
        &mut self,
        labels: &[T],
        last_pixels: &[u32],
        runs: &mut Runs,
        first_row: usize,
        simd: SimdLevel,
    ) -> Result<()> {
        runs.regions.try_reserve_exact(runs.ends.capacity() - runs.regions.len())?;
        runs.regions.try_grow_to(runs.ends.len())?;
        match self {
            Self::Numbered(numbering, true) => {
                numbering.add_stripe::<T, true>(labels, last_pixels, runs, first_row)
            }
            Self::Numbered(numbering, false) => {
                numbering.add_stripe::<T, false>(labels, last_pixels, runs, first_row)
            }
            Self::Linked(linker) => linker.add_stripe(labels, last_pixels, runs, first_row, simd),
        }
    }
}

pub struct Labeler {
    pub runs: Runs,
    scanner: Scanner,
    assigner: PieceAssigner,
}

impl Labeler {
    pub fn new(shape: [usize; 3], link_mode: LinkMode) -> Result<Self> {
        let assigner = match link_mode {
            LinkMode::WholeLabels { measure_areas } => {
                PieceAssigner::Numbered(Numbering::new()?, measure_areas)
            }
            LinkMode::Connected(connectivity) => PieceAssigner::Linked(Linker::new(connectivity, true)),
            LinkMode::DeferDiagonals(connectivity) => PieceAssigner::Linked(Linker::new(connectivity, false)),
        };
        Ok(Self { runs: Runs::new(shape)?, scanner: Scanner::new(shape[2]), assigner })
    }

    /// Labels the next `stripe`, which must consist of complete rows.
    pub fn add_stripe<T: Pixel>(&mut self, stripe: &[T], simd: SimdLevel) -> Result<()> {
        let first_row = self.runs.row_count();
        let last_pixels = self.scanner.scan_stripe(stripe, &mut self.runs, simd)?;
        self.assigner.add_stripe(stripe, last_pixels, &mut self.runs, first_row, simd)
    }

    /// Labels the next `row_count` rows of `source_runs`, using their region indices as labels.
    pub fn add_runs(&mut self, source_runs: &Runs, row_count: usize, simd: SimdLevel) -> Result<()> {
        let first_row = self.runs.row_count();
        let first_run = self.runs.count();
        let runs = &mut self.runs;
        runs.rows.extend(source_runs.rows[first_row + 1..].iter().take(row_count));
        let run_range = first_run..runs.count();
        runs.ends.try_grow_to(run_range.end + WORD_BITS)?;
        runs.ends[run_range.clone()].copy_from_slice(&source_runs.ends[run_range.clone()]);
        let run_indices = memory::collect(0..run_range.len() as u32)?;
        self.assigner.add_stripe(&source_runs.regions[run_range], &run_indices, runs, first_row, simd)
    }

    pub fn finish(self, layout: &Layout, block: Block) -> Result<(Runs, Regions)> {
        let Self { mut runs, assigner, .. } = self;
        runs.trim();
        let regions = match assigner {
            PieceAssigner::Numbered(numbering, _) => Ok(numbering.finish(&runs, layout, block)),
            PieceAssigner::Linked(linker) => {
                Regions::new(linker.union_find, &linker.pieces, &mut runs, layout, block)
            }
        }?;
        Ok((runs, regions))
    }
}

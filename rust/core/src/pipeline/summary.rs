//! The per-block input of the matching. Summaries contain no pixels, and can be merged.

use crate::area::CellTable;
use crate::base::context::Context;
use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory::{self, FallibleVec, HashMap};
use crate::base::pixel::Pixel;
use crate::base::union_find::UnionFind;
use crate::cells::MajorityPooler;
use crate::geometry::{Block, BlockCells, Grid, Layout};
use crate::graph::{Edges, Pruner, collect_all_edges, has_large_cells};
use crate::regions::{
    FaceRun, Faces, Labeler, LinkMode, Region, Runs, extract_faces, find_diagonal_equivalences,
    find_seam_equivalences, merge_pieces,
};
use crate::rules::{Preserve, Rules};

/// The size of a stripe. All stages process one stripe while it is in the cache.
const STRIPE_BYTES: usize = 128 << 10;
const STRIPES_PER_CHECK: usize = 16;

/// A grid, and the target buffer of a map or block on that grid.
pub struct Level<'a, T> {
    pub grid: &'a Grid,
    pub target: &'a mut [T],
}

/// The pixels of one block of a map.
#[derive(Clone, Copy)]
pub struct Source<'a, T> {
    /// The slice from the block's first pixel to its last. Other blocks' pixels may lie between its planes.
    pub pixels: &'a [T],
    pub layout: &'a Layout,
    pub block: Block,
}

impl<T: Pixel> Source<'_, T> {
    /// Validates the pixels stripe by stripe, and passes each stripe to `labeler` and `poolers`.
    fn scan_stripes(
        &self,
        mut labeler: Option<&mut Labeler>,
        poolers: &mut [(MajorityPooler<T>, &mut [T])],
        rules: &Rules,
        context: Context,
    ) -> Result<()> {
        let [_, height, width] = self.block.shape;
        let plane_stride = self.block.plane_stride(self.pixels.len());
        let stripe_rows = STRIPE_BYTES.div_ceil(width * size_of::<T>());
        let mut ready_row_count = 0;
        let (plane_stride, plane_length) = if plane_stride == height * width {
            (self.pixels.len(), self.pixels.len())
        } else {
            (plane_stride, height * width)
        };
        let stripes = self
            .pixels
            .chunks(plane_stride)
            .flat_map(|pixels| pixels[..plane_length].chunks(stripe_rows * width));
        for (index, stripe) in stripes.enumerate() {
            ready_row_count += stripe.len() / width;
            if index % STRIPES_PER_CHECK == 0 || stripe_rows == 1 {
                context.cancellation.check()?;
            }
            rules.encoding.validate_labels(stripe, context.simd)?;
            if let Some(labeler) = &mut labeler {
                labeler.add_stripe(stripe, context.simd)?;
            }
            let runs = labeler.as_ref().map(|labeler| &labeler.runs);
            let mut finer = None;
            for (pooler, target) in &mut *poolers {
                pooler.advance(ready_row_count, runs, finer, target, context.simd)?;
                finer = Some((pooler.cells, &**target));
            }
        }
        Ok(())
    }

    /// Writes the block's majority target for `level`, without the matching.
    pub fn pool_majority(&self, level: &mut Level<T>, rules: &Rules, context: Context) -> Result<()> {
        let cells = BlockCells::new(level.grid, self.block)?;
        self.scan_stripes(
            None,
            &mut [(MajorityPooler::new(self.pixels, &cells, rules), level.target)],
            rules,
            context,
        )
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Summary {
    pub block: Block,
    /// The concatenated regions of all merged blocks.
    pub pieces: Vec<Region>,
    /// Pairs of pieces that are connected across a seam.
    pub equivalences: Vec<[u32; 2]>,
    /// Whether another block has been merged since the equivalences were last resolved.
    pub has_unresolved_merges: bool,
    pub faces: Faces,
    pub levels: Vec<LevelSummary>,
}

/// The part of a [`Summary`] that depends on the grid.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct LevelSummary {
    pub edges: Edges,
    /// Present if the level may get an area-preserving target.
    pub table: Option<CellTable>,
}

/// The summary of a whole map, with equivalent pieces merged into regions.
pub struct ResolvedSummary {
    /// Includes background and specks.
    pub regions: Vec<Region>,
    pub region_of_piece: Vec<u32>,
    pub levels: Vec<LevelSummary>,
}

impl Summary {
    /// Writes the majority target of each level. Also returns the block's runs.
    pub fn new<T: Pixel>(
        source: Source<T>,
        levels: &mut [Level<T>],
        rules: &Rules,
        context: Context,
    ) -> Result<(Self, Runs)> {
        Self::build(source, levels, true, rules, context)
    }

    /// Like [`Self::new`], but unless `has_report` is set, omits what the targets do not depend on: large
    /// settled regions may stay split or have an area of 0, and an area-preserving level has no edges.
    pub(super) fn build<T: Pixel>(
        source: Source<T>,
        levels: &mut [Level<T>],
        has_report: bool,
        rules: &Rules,
        context: Context,
    ) -> Result<(Self, Runs)> {
        let Source { pixels, layout, block } = source;
        let cells =
            levels.iter().map(|level| BlockCells::new(level.grid, block)).collect::<Result<Vec<_>>>()?;
        let needs_table = |grid: &Grid| rules.may_preserve_area(grid.target.size());
        let is_exact = has_report || levels.iter().any(|level| needs_table(level.grid));
        let needs_edges = has_report || rules.preserve != Preserve::Area;
        // `collect_all_edges` writes the majority target itself.
        let pooled =
            cells.iter().zip(&mut *levels).filter(|(_, level)| !(needs_edges && has_large_cells(level.grid)));
        let poolers =
            pooled.map(|(cells, level)| (MajorityPooler::new(pixels, cells, rules), &mut *level.target));
        let mut poolers = poolers.collect::<Vec<_>>();
        let link_mode = match rules.connectivity {
            _ if rules.whole_labels => LinkMode::WholeLabels { measure_areas: is_exact },
            2.. if !is_exact && block.shape[1] > 1 => LinkMode::DeferDiagonals(rules.connectivity),
            _ => LinkMode::Connected(rules.connectivity),
        };
        let mut labeler = Labeler::new(block.shape, link_mode)?;
        source.scan_stripes(Some(&mut labeler), &mut poolers, rules, context)?;
        drop(poolers);
        let (runs, mut regions) = labeler.finish(layout, block)?;
        let summarize_level = |(cells, level): (&BlockCells, &mut Level<T>)| {
            let cancellation = context.cancellation;
            let edges = if !needs_edges {
                Edges::default()
            } else if has_large_cells(level.grid) {
                collect_all_edges(&runs, &regions.list, cells, level.target, rules, cancellation)?
            } else {
                Pruner::new(&runs, &regions, cells, level.target)?.collect_edges(rules, cancellation)?
            };
            let majority_at = |offset: usize| level.target[offset].into();
            let build_table =
                || CellTable::new(&runs, &regions.list, cells, &majority_at, rules, cancellation);
            Ok(LevelSummary { edges, table: needs_table(level.grid).then(build_table).transpose()? })
        };
        let levels = cells.iter().zip(levels).map(summarize_level).collect::<Result<Vec<_>>>()?;
        // A piece below this area can affect another piece's tier, or whether that piece is a speck.
        let min_dominant_area = cells.iter().map(|cells| cells.grid.max_cell_area() as u64).fold(0, u64::max);
        let is_contested = |piece: usize| levels.iter().any(|level| !level.edges.settled[piece]);
        let needs_measurement = |piece, region: &Region| {
            let is_needed =
                is_exact || is_contested(piece) || (!rules.whole_labels && region.area < min_dominant_area);
            is_needed && !rules.is_background(region.label)
        };
        regions.complete_measurements(
            needs_measurement,
            rules.whole_labels && !is_exact,
            &runs,
            layout,
            block,
        )?;
        let equivalences = match link_mode {
            LinkMode::DeferDiagonals(_) => find_diagonal_equivalences(
                &runs,
                &regions,
                is_contested,
                min_dominant_area,
                rules,
                context.cancellation,
            )?,
            _ => Vec::new(),
        };
        // Whole labels are merged by value, so they need no faces.
        let faces = if rules.whole_labels { Faces::default() } else { extract_faces(&runs, block, layout)? };
        Ok((
            Self { block, pieces: regions.list, equivalences, has_unresolved_merges: false, faces, levels },
            runs,
        ))
    }

    /// Merges `next`, the adjacent following block along `axis`. The union of the two must be a box.
    pub fn merge(&mut self, mut next: Self, axis: usize, rules: &Rules) -> Result<()> {
        check_limit(MAX_COUNT, self.pieces.len() + next.pieces.len(), "regions")?;
        let piece_offset = self.pieces.len() as u32;
        self.pieces.try_extend(next.pieces)?;
        self.equivalences
            .try_extend(next.equivalences.into_iter().map(|pair| pair.map(|piece| piece + piece_offset)))?;
        for (level, next_level) in self.levels.iter_mut().zip(next.levels) {
            level.edges.append(next_level.edges)?;
            if let (Some(table), Some(next_table)) = (&mut level.table, next_level.table) {
                table.append(next_table)?;
            }
        }
        for face_run in next.faces.iter_mut().flatten().flatten() {
            face_run.region += piece_offset;
        }
        let mut seam: [Vec<FaceRun>; 2] =
            [&mut self.faces[axis][1], &mut next.faces[axis][0]].map(std::mem::take);
        self.equivalences.try_extend(find_seam_equivalences(
            seam.each_mut().map(Vec::as_mut_slice),
            &self.pieces,
            rules.connectivity,
        )?)?;
        for (face, next_items) in self.faces.iter_mut().flatten().zip(next.faces.into_iter().flatten()) {
            face.try_extend(next_items)?;
        }
        self.has_unresolved_merges = true;
        self.block.shape[axis] += next.block.shape[axis];
        Ok(())
    }

    pub fn resolve(self, rules: &Rules) -> Result<ResolvedSummary> {
        let Self { pieces: mut regions, equivalences, mut levels, has_unresolved_merges, .. } = self;
        let mut union_find = UnionFind::new(regions.len())?;
        for [a, b] in equivalences {
            union_find.union(a, b);
        }
        // Within one block, each whole label is already a single piece.
        if rules.whole_labels && has_unresolved_merges {
            let mut first_piece = HashMap::default();
            for (piece, region) in (0..).zip(&regions) {
                first_piece.try_reserve(1)?;
                union_find.union(piece, *first_piece.entry(region.label).or_insert(piece));
            }
        }
        let (region_of_piece, region_count) = union_find.into_set_indices();
        if region_count == regions.len() {
            return Ok(ResolvedSummary { regions, region_of_piece, levels });
        }
        merge_pieces(&mut regions, &region_of_piece);
        for LevelSummary { edges, table } in &mut levels {
            if let Some(table) = table {
                table.renumber_pieces(&region_of_piece, region_count)?;
            }
            let mut settled = memory::filled(region_count, false)?;
            for (&region, &piece_is_settled) in region_of_piece.iter().zip(&edges.settled) {
                settled[region as usize] |= piece_is_settled;
            }
            edges.settled = settled;
            for edge in &mut edges.list {
                edge.region = region_of_piece[edge.region as usize];
            }
        }
        Ok(ResolvedSummary { regions, region_of_piece, levels })
    }
}

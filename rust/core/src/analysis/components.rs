//! Connected components for analysis: the blobs of a target, and the pieces of whole labels.

use crate::NONE;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::{Label, Pixel};
use crate::base::union_find::UnionFind;
use crate::geometry::{Block, Layout};
use crate::regions::{
    FaceRun, Labeler, LinkMode, Region, RegionMap, Runs, extract_faces, find_seam_equivalences, merge_pieces,
};
use crate::rules::Rules;

/// The approximate number of pixels labeled at a time.
const STRIPE_PIXELS: usize = 1 << 15;

pub struct Components {
    /// The region of each run is an index into `list`, or [`NONE`].
    pub runs: Runs,
    /// Sorted by first pixel.
    pub list: Vec<Region>,
}

impl Components {
    /// Labels the blobs of `target`, excluding background.
    pub fn from_target<T: Pixel>(
        target: &[T],
        layout: &Layout,
        rules: &Rules,
        context: Context,
    ) -> Result<Self> {
        let [depth, height, width] = layout.shape;
        let blocks = context.map_ranges(depth, |planes| {
            let block = Block { origin: [planes.start, 0, 0], shape: [planes.len(), height, width] };
            let mut labeler = Labeler::new(block.shape, LinkMode::Connected(rules.connectivity))?;
            let cells = &target[planes.start * height * width..planes.end * height * width];
            for stripe in cells.chunks(STRIPE_PIXELS.next_multiple_of(width)) {
                context.cancellation.check()?;
                labeler.add_stripe(stripe, context.simd)?;
            }
            finish_block(labeler, layout, block, &|label| !rules.is_background(label))
        })?;
        Self::merge_blocks(blocks, layout, &|label| !rules.is_background(label), rules, context)
    }

    /// Merges `blocks`, which must be consecutive along axis 0, and keeps the components whose label is
    /// accepted by `keep_label`.
    fn merge_blocks(
        blocks: Vec<LabeledBlock>,
        layout: &Layout,
        keep_label: &dyn Fn(Label) -> bool,
        rules: &Rules,
        context: Context,
    ) -> Result<Self> {
        let mut block_runs = Vec::new();
        let mut regions = Vec::new();
        let mut union_find = UnionFind::default();
        let mut previous_face = Vec::new();
        for LabeledBlock { runs, pieces, mut faces } in blocks {
            let piece_offset = regions.len() as u32;
            block_runs.try_push((runs, pieces.len()))?;
            regions.try_extend(pieces)?;
            union_find.grow_to(regions.len())?;
            faces.iter_mut().flatten().for_each(|face_run| face_run.region += piece_offset);
            let [mut lower_face, upper_face] = faces;
            let seam = [&mut previous_face[..], &mut lower_face[..]];
            for [a, b] in find_seam_equivalences(seam, &regions, rules.connectivity)? {
                union_find.union(a, b);
            }
            previous_face = upper_face;
        }
        let (mut index_of_piece, _) = union_find.into_set_indices();
        merge_pieces(&mut regions, &index_of_piece);
        let mut kept = memory::collect((0..regions.len()).filter(|&index| keep_label(regions[index].label)))?;
        kept.sort_unstable_by_key(|&index| regions[index].first_pixel);
        let mut new_indices = memory::filled(regions.len(), NONE)?;
        for (new_index, &index) in (0..).zip(&kept) {
            new_indices[index] = new_index;
        }
        for index in &mut index_of_piece {
            *index = new_indices[*index as usize];
        }
        // A single block is renumbered in place, since a copy would double the memory.
        let runs = match <[_; 1]>::try_from(block_runs) {
            Ok([(mut runs, _)]) => {
                runs.regions.iter_mut().for_each(|piece| *piece = index_of_piece[*piece as usize]);
                runs
            }
            Err(block_runs) => Runs::concatenate(layout.shape, &block_runs, &index_of_piece, context)?,
        };
        Ok(Self { runs, list: memory::collect(kept.into_iter().map(|index| regions[index]))? })
    }
}

/// The pieces of a range of planes.
struct LabeledBlock {
    runs: Runs,
    pieces: Vec<Region>,
    /// The lower and the upper face along axis 0.
    faces: [Vec<FaceRun>; 2],
}

/// Finishes `labeler`, and measures the pieces whose label is accepted by `keep_label`.
fn finish_block(
    labeler: Labeler,
    layout: &Layout,
    block: Block,
    keep_label: &dyn Fn(Label) -> bool,
) -> Result<LabeledBlock> {
    let (runs, mut pieces) = labeler.finish(layout, block)?;
    pieces.complete_measurements(|_, piece| keep_label(piece.label), false, &runs, layout, block)?;
    let [faces, ..] = extract_faces(&runs, block, layout)?;
    Ok(LabeledBlock { runs, pieces: pieces.list, faces })
}

/// Splits the regions of a map of whole labels into their connected pieces. Also returns the parent region of
/// each piece.
pub fn split_into_pieces(map: &RegionMap, rules: &Rules, context: Context) -> Result<(RegionMap, Vec<u32>)> {
    let regions = &map.runs.regions;
    let region_count = map.region_count as u32;
    let mut labeler = Labeler::new(map.layout.shape, LinkMode::Connected(rules.connectivity))?;
    while labeler.runs.row_count() < map.runs.row_count() {
        context.cancellation.check()?;
        labeler.add_runs(&map.runs, STRIPE_PIXELS.div_ceil(map.layout.shape[2]), context.simd)?;
    }
    let is_region = |region| region < region_count.into();
    let block = finish_block(labeler, &map.layout, Block::from_layout(&map.layout), &is_region)?;
    let Components { mut runs, mut list } =
        Components::merge_blocks(vec![block], &map.layout, &is_region, rules, context)?;
    let parent_regions = memory::collect(list.iter().map(|piece| piece.label as u32))?;
    for piece in &mut list {
        piece.label = map.regions[piece.label as usize].label;
    }
    for (piece, &region) in runs.regions.iter_mut().zip(regions).filter(|(piece, _)| **piece == NONE) {
        *piece = region - region_count + parent_regions.len() as u32;
    }
    list.try_extend(map.regions[map.region_count..].iter().copied())?;
    Ok((RegionMap { runs, regions: list, region_count: parent_regions.len(), ..*map }, parent_regions))
}

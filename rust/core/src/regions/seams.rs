//! The faces of blocks, and the equivalences of regions across them.

use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::geometry::{Block, Layout};
use crate::regions::{Region, Runs, link_rows};

/// A run on a block face, in the coordinates of the whole map. Ordered by `row`, then by `end`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct FaceRun {
    pub row: u32,
    pub end: u32,
    pub region: u32,
}

/// The lower and upper face along each axis. Faces on the boundary of the map are empty.
pub type Faces = [[Vec<FaceRun>; 2]; 3];

pub fn extract_faces(runs: &Runs, block: Block, layout: &Layout) -> Result<Faces> {
    let mut faces = Faces::default();
    for (axis, [lower, upper]) in faces.iter_mut().enumerate() {
        if block.origin[axis] > 0 {
            *lower = extract_face(runs, block, axis, 0)?;
        }
        if block.end(axis) < layout.shape[axis] {
            *upper = extract_face(runs, block, axis, block.shape[axis] - 1)?;
        }
    }
    Ok(faces)
}

fn extract_face(runs: &Runs, block: Block, axis: usize, position: usize) -> Result<Vec<FaceRun>> {
    let height = block.shape[1];
    let row_axis = usize::from(axis == 0);
    let column_axis = if axis == 2 { 1 } else { 2 };
    let mut face_runs: Vec<FaceRun> = Vec::new();
    for index in 0..block.shape[row_axis] {
        let row = (block.origin[row_axis] + index) as u32;
        let mut push_run = |end: usize, region| {
            let face_run = FaceRun { row, end: (block.origin[column_axis] + end) as u32, region };
            if face_runs.last().is_some_and(|last| (last.row, last.region) == (row, region)) {
                face_runs.pop();
            }
            face_runs.try_push(face_run)
        };
        match axis {
            0 => runs
                .iter_spans(position * height + index)
                .try_for_each(|(span, region)| push_run(span.end, region)),
            1 => runs
                .iter_spans(index * height + position)
                .try_for_each(|(span, region)| push_run(span.end, region)),
            _ => (0..height).try_for_each(|y| {
                let row = runs.row(index * height + y);
                push_run(y + 1, runs.regions[if position == 0 { row.start } else { row.end - 1 }])
            }),
        }?;
    }
    Ok(face_runs)
}

/// Returns the distinct pairs of regions that are connected across two opposite `faces` of equal shape.
pub fn find_seam_equivalences(
    faces: [&mut [FaceRun]; 2],
    regions: &[Region],
    connectivity: usize,
) -> Result<Vec<[u32; 2]>> {
    let [first_face, second_face] = faces.map(split_face_rows);
    let first_face = first_face?;
    let second_face = second_face?;
    let mut equivalences = Vec::new();
    for (row, (face_runs, ends)) in first_face.iter().enumerate() {
        let margin = usize::from(connectivity > 1);
        for (other_row, (other_face_runs, other_ends)) in
            second_face.iter().enumerate().take(row + margin + 1).skip(row.saturating_sub(margin))
        {
            equivalences.try_reserve(3 * (ends.len() + other_ends.len()))?;
            link_rows(ends, other_ends, connectivity > 1 + row.abs_diff(other_row), |i, j| {
                let pair = [face_runs[i].region, other_face_runs[j].region];
                let is_same_label = regions[pair[0] as usize].label == regions[pair[1] as usize].label;
                if is_same_label && equivalences.last() != Some(&pair) {
                    equivalences.push(pair);
                }
                is_same_label
            });
        }
    }
    equivalences.sort_unstable_by_key(|&[first, second]| u64::from(first) << 32 | u64::from(second));
    equivalences.dedup();
    Ok(equivalences)
}

/// Sorts `face`, and returns the runs and their end columns for each row.
fn split_face_rows(face: &mut [FaceRun]) -> Result<Vec<(&[FaceRun], Vec<u32>)>> {
    face.sort_unstable();
    let mut rows = Vec::new();
    for face_runs in face.chunk_by(|a, b| a.row == b.row) {
        rows.try_push((face_runs, memory::collect(face_runs.iter().map(|face_run| face_run.end))?))?;
    }
    Ok(rows)
}

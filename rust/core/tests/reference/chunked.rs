//! Solves a case as two blocks whose pruned summaries are serialized.

use matchdown_core::base::context::{CancellationToken, Context};
use matchdown_core::base::pixel::Pixel;
use matchdown_core::chunks::{LevelResult, PrunedSummary};
use matchdown_core::geometry::{Block, BlockCells, Grid, Layout};
use matchdown_core::pipeline::{Level, Source, Summary};

use super::case::{Case, iter_positions, ravel_index};

/// Also corrupts each serialized summary, which the decoder may reject but must not panic on.
pub fn solve<T: Pixel>(case: &Case<T>, draw: &mut impl FnMut(usize) -> usize) -> LevelResult {
    let layout = &Layout::new(&case.shape, false).unwrap();
    let cancellation = &CancellationToken::never();
    let rules = &case.rules;
    let grid = &Grid::new(layout, &case.axes).unwrap();
    let axis = draw(3);
    let boundary = grid.axes[axis].start(draw(grid.axes[axis].cell_count));
    let mut pruned_summaries = Vec::new();
    for span in [0..boundary, boundary..layout.shape[axis]].into_iter().filter(|span| !span.is_empty()) {
        let mut block = Block::from_layout(layout);
        block.origin[axis] = span.start;
        block.shape[axis] = span.len();
        let pixel = |position: [usize; 3]| {
            case.pixels[ravel_index(layout.shape, [0, 1, 2].map(|a| block.origin[a] + position[a]))]
        };
        let pixels = &iter_positions(block.shape).map(pixel).collect::<Vec<_>>();
        let target = &mut vec![T::default(); BlockCells::new(grid, block).unwrap().count()];
        let source = Source { pixels, layout, block };
        let context = Context::new(1, cancellation);
        let (summary, _) = Summary::new(source, &mut [Level { grid, target }], rules, context).unwrap();
        let mut bytes = PrunedSummary::new(summary, rules).unwrap().into_bytes().unwrap();
        pruned_summaries.push(PrunedSummary::from_bytes(&bytes, None).unwrap());

        for _ in 0..=draw(3) {
            let offset = draw(bytes.len());
            bytes[offset] = draw(256) as u8;
        }
        bytes.truncate(bytes.len() - draw(2) * draw(bytes.len()));
        drop(PrunedSummary::from_bytes(&bytes, None));
    }
    let mut merged = pruned_summaries.remove(0);
    for next in pruned_summaries {
        merged.merge(next, axis, rules).unwrap();
    }
    merged.solve(grid, rules, cancellation).unwrap()
}

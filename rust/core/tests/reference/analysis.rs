//! Checks the measurements of a target, which must not depend on the thread count.

use std::collections::BTreeMap;

use matchdown_core::analysis::{Audit, Overlay, count_blobs, find_spurious_pairs, sum_label_areas};
use matchdown_core::base::context::{CancellationToken, Context};
use matchdown_core::base::pixel::Pixel;
use matchdown_core::geometry::Grid;
use matchdown_core::regions::RegionMap;

use super::case::Case;

/// `map` and `target` must be in C order.
pub fn check_measurements<T: Pixel>(case: &Case<T>, map: &RegionMap, target: &[T], thread_count: usize) {
    let Case { rules, axes, .. } = case;
    let grid = &Grid::new(&map.layout, axes).unwrap();
    let cancellation = &CancellationToken::never();
    let [serial, parallel] = [1, thread_count].map(|thread_count| Context::new(thread_count, cancellation));
    let measure = |context| {
        let overlay = &Overlay::new(map, grid, rules, context).unwrap();
        let audit = Audit::new(overlay, target).unwrap();
        let owners = audit.owners.to_memory_order(overlay).unwrap();
        let pairs = find_spurious_pairs(map, &grid.target, &owners, rules.connectivity, context).unwrap();
        let blob_counts = count_blobs(map, grid, target, 0, rules, context).unwrap();
        (audit.cells, audit.matching_pixel_count, audit.changed_count, owners, pairs, blob_counts)
    };
    assert_eq!(measure(parallel), measure(serial), "thread_count={thread_count}");

    let mut expected_areas = BTreeMap::<u64, u64>::new();
    for (cell, &label) in (0..).zip(target) {
        let position = grid.target.unravel_index(cell);
        let lengths = grid.axes.iter().zip(position).map(|(axis, at)| axis.start(at + 1) - axis.start(at));
        *expected_areas.entry(label.into()).or_default() += lengths.product::<usize>() as u64;
    }
    assert_eq!(sum_label_areas(&map.layout, grid, target, parallel).unwrap(), Vec::from_iter(expected_areas));
}

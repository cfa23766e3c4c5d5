//! Compares the core with a naive reference implementation, on a case generated from a sequence of draws. The
//! seeded tests and the fuzzer share this module.

mod analysis;
mod area;
mod case;
mod chunked;
mod naive;

use case::Case;
use fearless_simd::Level as Simd;
use matchdown_core::base::pixel::Pixel;
use matchdown_core::geometry::{Axis, Grid};
use matchdown_core::pipeline::Level;
use naive::Problem;

/// The reference matching is too slow for more regions than this.
const MAX_REGIONS: usize = 80;
/// The reference flow is too slow for more cells than this.
const MAX_FLOW_CELLS: usize = 200;

fn list_simd_levels() -> Vec<Simd> {
    let widest = Simd::new();
    #[cfg(target_arch = "x86_64")]
    let lower = [
        widest.as_avx2().map(fearless_simd::Simd::level),
        widest.as_sse4_2().map(fearless_simd::Simd::level),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let lower = [None];
    lower.into_iter().flatten().chain([widest, Simd::baseline()]).collect()
}

/// Checks one case of at most `max_pixels` pixels. `draw(n)` must return a value in `0..n`. Returns whether
/// the case was small enough to check that its target is optimal.
pub fn check_case<T: Pixel>(draw: &mut impl FnMut(usize) -> usize, max_pixels: usize) -> bool {
    let case = Case::<T>::new(draw, max_pixels);
    let problem = Problem::new(&case);
    let majority = problem.pool_majority();
    let (target, solution) =
        case.run(Simd::baseline(), 1, false, |job, level| job.solve(&mut [level]).unwrap().remove(0));
    let actual_regions = solution.map.regions[..solution.map.region_count].iter();
    assert_eq!(actual_regions.copied().collect::<Vec<_>>(), problem.regions);
    assert_eq!(solution.map.speck_count, problem.speck_count);

    for (simd, (thread_count, is_fortran)) in
        list_simd_levels().into_iter().zip([(2, false), (1, true), (1, false), (3, true)])
    {
        let (pooled, ()) =
            case.run(simd, thread_count, is_fortran, |job, level| job.pool_majority(&mut [level]).unwrap());
        assert_eq!(pooled, majority);
        let (actual, ()) =
            case.run(simd, thread_count, is_fortran, |job, level| job.downsample(&mut [level]).unwrap());
        assert_eq!(actual, target, "thread_count={thread_count}, is_fortran={is_fortran}");
    }
    // A second level changes the partition into blocks, and which pieces are linked.
    let other_axes = case.shape.map(|pixels| Axis::with_cell_count(pixels, 1 + draw(pixels)));
    let (with_other_level, ()) = case.run(Simd::new(), 2, draw(2) == 0, |job, level| {
        let grid = &Grid::new(job.layout, &other_axes).unwrap();
        let target = &mut vec![T::default(); grid.target.size()];
        job.downsample(&mut [Level { ..level }, Level { grid, target }]).unwrap();
    });
    assert_eq!(with_other_level, target, "target differs when solved with a second level");
    // Labels propagate from a finer level if its cells nest in this level's cells.
    let finer = [0, 1, 2].map(|axis| {
        let parts = if axis == 2 { 2 } else { [2, 2, 2, 1, 3, 4][draw(6)] };
        Axis::with_factor(case.shape[axis], case.axes[axis].max_cell_width().div_ceil(parts))
    });
    for (simd, thread_count) in list_simd_levels().into_iter().zip([1, 2, 1, 3]) {
        let (with_finer_level, ()) = case.run(simd, thread_count, false, |job, level| {
            let grid = &Grid::new(job.layout, &finer).unwrap();
            let target = &mut vec![T::default(); grid.target.size()];
            job.downsample(&mut [Level { grid, target }, Level { ..level }]).unwrap();
        });
        assert_eq!(with_finer_level, target, "target differs when solved after a finer level");
    }
    let (_, threaded) =
        case.run(Simd::new(), 3, false, |job, level| job.solve(&mut [level]).unwrap().remove(0));
    assert_eq!(threaded.map.runs.regions, solution.map.runs.regions);
    analysis::check_measurements(&case, &solution.map, &target, 2 + draw(4));

    if !case.rules.repair && !case.rules.intact {
        let result = chunked::solve(&case, draw);
        let mut patched = majority.clone();
        result.patch.iter().for_each(|&(cell, label)| patched[cell as usize] = T::from_label(label));
        assert_eq!(patched, target, "chunked target differs from the in-memory target");
        assert_eq!(
            [result.region_count as usize, result.speck_count as usize],
            [problem.regions.len(), problem.speck_count]
        );
        assert_eq!(
            (result.dropped_count, result.preserves_area),
            (solution.dropped_count, solution.preserves_area)
        );
    }
    let is_small = problem.regions.len() <= MAX_REGIONS;
    if is_small {
        let optimal = problem.best_score();
        let achieved = problem.score(&target);
        let count_lost = |score: &naive::Score| problem.regions.len() - score.kept.iter().sum::<usize>();
        let max_changes = case.rules.max_changed_cells(target.len());
        let uses_local_search = case.rules.repair || case.rules.intact;
        assert_eq!(solution.lower_bound, count_lost(&optimal));
        assert_eq!(solution.changes.len(), achieved.changed);
        assert!(
            solution
                .changes
                .iter()
                .all(|&(cell, label)| majority[cell].into() == label && majority[cell] != target[cell])
        );
        assert_eq!(solution.majority_lost_count, count_lost(&problem.score(&majority)));
        assert!(achieved.changed <= max_changes);
        if solution.preserves_area {
            if !uses_local_search && target.len() <= MAX_FLOW_CELLS {
                let actual = area::find_max_weight(&problem, |label, cell| target[cell] == label);
                assert_eq!(actual, area::find_max_weight(&problem, |_, _| true));
            }
        } else if optimal.changed <= max_changes {
            assert_eq!(optimal.kept, achieved.kept);
            // The local search may lose pixels.
            assert!(uses_local_search || optimal == achieved, "expected score {optimal:?}, got {achieved:?}");
        }
        // With `max_changed`, the search may incidentally restore a dropped region.
        let reported = solution.lower_bound + solution.dropped_count;
        assert!(count_lost(&achieved) == reported || uses_local_search && count_lost(&achieved) < reported);
    }
    is_small
}

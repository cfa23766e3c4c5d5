//! The functions that read pixels. Each takes a batch of maps that are consecutive in memory.

use matchdown_core::base::error::Result;
use matchdown_core::base::memory;
use matchdown_core::base::pixel::Pixel;
use matchdown_core::geometry::{Grid, Layout};
use matchdown_core::pipeline::{Job, Level};
use numpy::Element;
use pyo3::prelude::*;

use crate::arguments::{GridArgument, Pixels, borrow_readonly, borrow_readwrite, with_pixel_type};
use crate::call::{choose_thread_count, run_without_gil, to_py_error};
use crate::region_map::{RegionMap, Solution};
use crate::rules::Rules;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(validate_labels, module)?)?;
    module.add_function(wrap_pyfunction!(downsample, module)?)?;
    module.add_function(wrap_pyfunction!(pool_majority, module)?)?;
    module.add_function(wrap_pyfunction!(build_region_maps, module)?)?;
    module.add_function(wrap_pyfunction!(solve_levels, module)?)
}

/// The pixels, the shape of one map, whether the maps are in Fortran order, and the requested thread count.
#[derive(FromPyObject)]
pub struct MapBatch<'py>(Pixels<'py>, Vec<usize>, bool, Option<usize>);

impl MapBatch<'_> {
    /// Runs `process` on each map in parallel, with that map's slice of `targets` for each of `grids`.
    fn map_batch<T: Pixel + Element, R: Send>(
        &self,
        (grids, targets): (&[GridArgument], &[Pixels<'_>]),
        rules: &Rules,
        process: impl Fn(Job<T>, Vec<Level<T>>) -> Result<R> + Sync + Send,
    ) -> PyResult<Vec<R>> {
        let Self(array, shape, fortran, threads) = self;
        let borrowed = borrow_readonly::<T>(array)?;
        let pixels = borrowed.as_slice()?;
        if pixels.is_empty() {
            return Ok(Vec::new());
        }
        let layout = &Layout::new(shape, *fortran).map_err(|error| to_py_error(&error))?;
        let grids = grids
            .iter()
            .map(|grid| grid.to_grid(layout))
            .collect::<Result<Vec<Grid>>>()
            .map_err(|error| to_py_error(&error))?;
        let mut borrowed = targets.iter().map(borrow_readwrite::<T>).collect::<PyResult<Vec<_>>>()?;
        let mut targets = Vec::new();
        for (grid, target) in grids.iter().zip(&mut borrowed) {
            targets.push(
                target
                    .as_slice_mut()?
                    .chunks_exact_mut(grid.target.size())
                    .map(move |target| Level { grid, target }),
            );
        }
        let maps = pixels
            .chunks_exact(layout.size())
            .map(move |map| (map, targets.iter_mut().filter_map(Iterator::next).collect()));
        run_without_gil(array.py(), choose_thread_count(size_of_val(pixels), *threads), |context| {
            context.parallel_map(maps, |(pixels, levels), context| {
                process(Job { pixels, layout, rules: &rules.0, context }, levels)
            })
        })
    }
}

/// Raises `ValueError` if a float pixel is not an integer or is -0.0.
#[pyfunction]
fn validate_labels(pixels: &Pixels<'_>, rules: &Rules) -> PyResult<()> {
    with_pixel_type!(pixels, T => {
        let borrowed = borrow_readonly::<T>(pixels)?;
        let values = borrowed.as_slice()?;
        run_without_gil(pixels.py(), 1, |context| rules.0.encoding.validate_labels(values, context.simd))
    })
}

#[pyfunction]
fn downsample(
    maps: MapBatch<'_>,
    rules: &Rules,
    grids: Vec<GridArgument>,
    targets: Vec<Pixels<'_>>,
) -> PyResult<()> {
    with_pixel_type!(&maps.0, T => {
        maps.map_batch::<T, _>((&grids, &targets), rules, |job, mut levels| job.downsample(&mut levels))
    })
    .map(drop)
}

#[pyfunction]
fn pool_majority(maps: MapBatch<'_>, rules: &Rules, grid: GridArgument, target: Pixels<'_>) -> PyResult<()> {
    with_pixel_type!(&maps.0, T => {
        maps.map_batch::<T, _>((&[grid], &[target]), rules, |job, mut levels| job.pool_majority(&mut levels))
    })
    .map(drop)
}

/// Returns the solution of each level, for each map.
#[pyfunction]
fn solve_levels(
    maps: MapBatch<'_>,
    rules: &Bound<'_, Rules>,
    grids: Vec<GridArgument>,
    targets: Vec<Pixels<'_>>,
) -> PyResult<Vec<Vec<Solution>>> {
    let solved = with_pixel_type!(&maps.0, T => {
        maps.map_batch::<T, _>((&grids, &targets), rules.get(), |job, mut levels| {
            Ok((job.solve(&mut levels)?, job.context.thread_count))
        })
    })?;
    let convert = |(levels, thread_count): (Vec<_>, usize)| {
        levels.into_iter().map(|level| Solution::new(level, rules, thread_count)).collect()
    };
    solved.into_iter().map(convert).collect()
}

/// Labels the regions of each map. `max_cell_area`, in pixels, determines which pieces are specks.
#[pyfunction]
#[pyo3(signature = (maps, rules, max_cell_area=0))]
fn build_region_maps(
    maps: MapBatch<'_>,
    rules: &Bound<'_, Rules>,
    max_cell_area: usize,
) -> PyResult<Vec<RegionMap>> {
    let region_maps = with_pixel_type!(&maps.0, T => {
        maps.map_batch::<T, _>((&[], &[]), rules.get(), |job, _| {
            Ok((job.build_region_map(max_cell_area)?, job.context.thread_count))
        })
    })?;
    memory::collect(
        region_maps.into_iter().map(|(map, thread_count)| RegionMap::new(map.into(), rules, thread_count)),
    )
    .map_err(|error| to_py_error(&error))
}

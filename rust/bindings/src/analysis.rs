//! `matchdown._core.analysis`: measurements of any target of one map.

use matchdown_core::analysis::{self, Owners};
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::arguments::{Column, GridArgument, Pixels, borrow_readonly, collect_column, with_pixel_type};
use crate::call::run_without_gil;
use crate::region_map::RegionMap;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(count_blobs, module)?)?;
    module.add_function(wrap_pyfunction!(sum_label_areas, module)?)?;
    module.add_function(wrap_pyfunction!(compute_owners, module)?)
}

#[pyfunction]
fn count_blobs(
    source: &RegionMap,
    grid: GridArgument,
    target: &Pixels<'_>,
    n_lost: usize,
) -> PyResult<(usize, usize)> {
    let map = &source.map;
    let rules = &source.rules.get().0;
    with_pixel_type!(target, T => {
        let borrowed = borrow_readonly::<T>(target)?;
        let target_cells = borrowed.as_slice()?;
        run_without_gil(target.py(), source.thread_count, |context| {
            analysis::count_blobs(map, &grid.to_grid(&map.layout)?, target_cells, n_lost, rules, context)
        })
    })
}

#[pyfunction]
fn sum_label_areas<'py>(
    source: &RegionMap,
    grid: GridArgument,
    target: &Pixels<'py>,
) -> PyResult<(Column<'py, u64>, Column<'py, i64>)> {
    let py = target.py();
    let layout = &source.map.layout;
    let areas = with_pixel_type!(target, T => {
        let borrowed = borrow_readonly::<T>(target)?;
        let target_cells = borrowed.as_slice()?;
        run_without_gil(py, source.thread_count, |context| {
            analysis::sum_label_areas(layout, &grid.to_grid(layout)?, target_cells, context)
        })?
    });
    Ok((
        collect_column(py, areas.iter().map(|&(label, _)| label))?,
        collect_column(py, areas.iter().map(|&(_, area)| area as i64))?,
    ))
}

#[pyfunction]
fn compute_owners<'py>(
    source: &RegionMap,
    grid: GridArgument,
    target: &Pixels<'py>,
) -> PyResult<Column<'py, u32>> {
    let owners = with_pixel_type!(target, T => {
        let borrowed = borrow_readonly::<T>(target)?;
        let target_cells = borrowed.as_slice()?;
        run_without_gil(target.py(), source.thread_count, |context| {
            let overlay = source.overlay(&grid, context)?;
            Owners::new(&overlay, target_cells)?.to_memory_order(&overlay)
        })?
    });
    Ok(owners.into_pyarray(target.py()))
}

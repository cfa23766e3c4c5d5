//! The region map and the solution that a report stores, with the queries that it evaluates lazily.

use std::sync::Arc;

use matchdown_core::analysis::{self, Audit, Overlay, Support};
use matchdown_core::base::context::Context;
use matchdown_core::base::error::Result;
use matchdown_core::base::memory;
use matchdown_core::base::pixel::Label;
use matchdown_core::graph::{Conflict, compute_tiers};
use matchdown_core::pipeline;
use matchdown_core::regions;
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::arguments::{
    Column, GridArgument, Pixels, borrow_readonly, borrow_readwrite, collect_column, with_pixel_type,
};
use crate::call::run_without_gil;
use crate::rules::Rules;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<RegionMap>()?;
    module.add_class::<Solution>()
}

#[pyclass(frozen, module = "matchdown._core")]
pub struct RegionMap {
    pub map: Arc<regions::RegionMap>,
    pub rules: Py<Rules>,
    /// The number of threads that labeled the map, which its queries use too.
    pub thread_count: usize,
}

impl RegionMap {
    pub fn new(map: Arc<regions::RegionMap>, rules: &Bound<'_, Rules>, thread_count: usize) -> Self {
        Self { map, rules: rules.clone().unbind(), thread_count }
    }

    pub fn overlay<'a>(&'a self, grid: &GridArgument, context: Context<'a>) -> Result<Overlay<'a>> {
        Overlay::new(&self.map, &grid.to_grid(&self.map.layout)?, &self.rules.get().0, context)
    }
}

#[pymethods]
impl RegionMap {
    #[getter]
    fn n_regions(&self) -> usize {
        self.map.region_count
    }

    #[getter]
    fn n_specks(&self) -> usize {
        self.map.speck_count
    }

    fn get_pieces<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Column<'py, u64>, Column<'py, i64>, Column<'py, i64>)> {
        let pieces = self.map.regions.iter();
        Ok((
            collect_column(py, pieces.clone().map(|piece| piece.label))?,
            collect_column(py, pieces.clone().map(|piece| piece.area as i64))?,
            collect_column(py, pieces.map(|piece| piece.first_pixel as i64))?,
        ))
    }

    fn get_object_labels<'py>(&self, py: Python<'py>) -> PyResult<Column<'py, u64>> {
        let labels = self.map.regions.chunk_by(|a, b| a.label == b.label).map(|pieces| pieces[0].label);
        collect_column(py, labels.filter(|&label| !self.rules.get().0.is_background(label)))
    }

    fn compute_tiers<'py>(&self, py: Python<'py>, grid: GridArgument) -> PyResult<Column<'py, u32>> {
        let tiers = run_without_gil(py, 1, |_| {
            let region_indices = memory::collect(0..self.map.region_count as u32)?;
            compute_tiers(
                &self.map.regions,
                &region_indices,
                grid.to_grid(&self.map.layout)?.max_cell_area(),
                &self.rules.get().0,
            )
        })?;
        Ok(tiers.into_pyarray(py))
    }

    fn write_ids(&self, ids: &Pixels<'_>) -> PyResult<()> {
        let mut borrowed = borrow_readwrite::<u32>(ids)?;
        let pixels = borrowed.as_slice_mut()?;
        run_without_gil(ids.py(), 1, |_| {
            self.map.write_ids(pixels);
            Ok(())
        })
    }

    fn compute_support<'py>(
        &self,
        py: Python<'py>,
        grid: GridArgument,
        pieces: usize,
    ) -> PyResult<(Column<'py, u32>, Column<'py, i64>, Column<'py, u32>)> {
        let support = run_without_gil(py, 1, |context| {
            Support::new(&self.map, &grid.to_grid(&self.map.layout)?, pieces, context.cancellation)
        })?;
        Ok((
            support.regions.into_pyarray(py),
            support.cells.into_pyarray(py),
            support.pixels.into_pyarray(py),
        ))
    }

    fn audit<'py>(
        &self,
        grid: GridArgument,
        target: &Pixels<'py>,
    ) -> PyResult<(Column<'py, i64>, Column<'py, u32>, u64, usize)> {
        let py = target.py();
        let (owners, audit) = with_pixel_type!(target, T => {
            let borrowed = borrow_readonly::<T>(target)?;
            let target = borrowed.as_slice()?;
            run_without_gil(py, self.thread_count, |context| {
                let overlay = self.overlay(&grid, context)?;
                let audit = Audit::new(&overlay, target)?;
                Ok((audit.owners.to_memory_order(&overlay)?, audit))
            })?
        });
        let target_cells =
            collect_column(py, audit.cells.iter().map(|cell| cell.map_or(-1, |cell| cell as i64)))?;
        Ok((target_cells, owners.into_pyarray(py), audit.matching_pixel_count, audit.changed_count))
    }

    fn find_spurious_pairs<'py>(
        &self,
        grid: GridArgument,
        owners: PyReadonlyArray1<'py, u32>,
    ) -> PyResult<Column<'py, i64>> {
        let py = owners.py();
        let owners = owners.as_slice()?;
        let connectivity = self.rules.get().0.connectivity;
        let pairs = run_without_gil(py, self.thread_count, |context| {
            let target = grid.to_grid(&self.map.layout)?.target;
            analysis::find_spurious_pairs(&self.map, &target, owners, connectivity, context)
        })?;
        collect_column(py, pairs.as_flattened().iter().map(|&region| i64::from(region)))
    }
}

#[pyclass(frozen, module = "matchdown._core")]
pub struct Solution {
    #[pyo3(get)]
    map: Py<RegionMap>,
    #[pyo3(get)]
    lower_bound: usize,
    #[pyo3(get)]
    n_given_up: usize,
    #[pyo3(get)]
    n_changed: usize,
    #[pyo3(get)]
    n_lost_by_majority: usize,
    #[pyo3(get)]
    preserves_area: bool,
    changes: Vec<(usize, Label)>,
    conflicts: Vec<Conflict>,
}

impl Solution {
    pub fn new(
        solution: pipeline::Solution,
        rules: &Bound<'_, Rules>,
        thread_count: usize,
    ) -> PyResult<Self> {
        let pipeline::Solution {
            map,
            lower_bound,
            dropped_count,
            majority_lost_count,
            changes,
            conflicts,
            preserves_area,
        } = solution;
        Ok(Self {
            map: Py::new(rules.py(), RegionMap::new(map, rules, thread_count))?,
            lower_bound,
            n_given_up: dropped_count,
            n_changed: changes.len(),
            n_lost_by_majority: majority_lost_count,
            preserves_area,
            changes,
            conflicts,
        })
    }
}

#[pymethods]
impl Solution {
    fn get_changes<'py>(&self, py: Python<'py>) -> PyResult<(Column<'py, i64>, Column<'py, Label>)> {
        let changes = self.changes.iter();
        Ok((
            collect_column(py, changes.clone().map(|&(cell, _)| cell as i64))?,
            collect_column(py, changes.map(|&(_, label)| label))?,
        ))
    }

    fn get_conflicts<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Column<'py, i64>, Column<'py, i64>)>> {
        let columns = |conflict: &Conflict| {
            let regions = collect_column(py, conflict.regions.iter().map(|&region| i64::from(region)))?;
            Ok((regions, collect_column(py, conflict.cells.iter().map(|&cell| cell as i64))?))
        };
        self.conflicts.iter().map(columns).collect()
    }
}

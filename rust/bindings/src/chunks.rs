//! `matchdown._core.chunks`: the stages of a call, for one map that is processed block by block.

use matchdown_core::base::context::{CancellationToken, Context};
use matchdown_core::base::error::{Error, Result};
use matchdown_core::base::pixel::Pixel;
use matchdown_core::chunks::{LevelResult, PrunedSummary, append_audit_level};
use matchdown_core::geometry::{Block, Layout};
use matchdown_core::pipeline::{Level, Source, Summary};
use numpy::{Element, IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{
    Column, GridArgument, Pixels, borrow_readonly, borrow_readwrite, collect_column, with_pixel_type,
};
use crate::call::{run_without_gil, to_py_error};
use crate::rules::Rules;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(pool_majority, module)?)?;
    module.add_class::<SummaryMerger>()?;
    module.add_function(wrap_pyfunction!(summarize_block, module)?)
}

/// The shape of the whole map, and whether its blocks are in Fortran order.
#[derive(FromPyObject)]
struct MapLayout(Vec<usize>, bool);

impl MapLayout {
    fn to_layout(&self) -> Result<Layout> {
        Layout::new(&self.0, self.1)
    }
}

/// The pixels of a block, the layout of its map, and its origin and shape in that map.
#[derive(FromPyObject)]
struct SourceBlock<'py>(Pixels<'py>, MapLayout, Vec<usize>, Vec<usize>);

/// A grid on the whole map, and the output array for the block's cells.
type Output<'py> = (GridArgument, Pixels<'py>);

impl SourceBlock<'_> {
    fn run<T: Pixel + Element, R: Send>(
        &self,
        outputs: &[Output<'_>],
        token: &Bound<'_, PyAny>,
        process: impl FnOnce(Source<T>, &mut [Level<T>], Context) -> Result<R> + Send,
    ) -> PyResult<R> {
        let Self(array, map_layout, origin, shape) = self;
        let borrowed = borrow_readonly::<T>(array)?;
        let pixels = borrowed.as_slice()?;
        let grids: Vec<_> = outputs.iter().map(|(grid, _)| grid).collect();
        let mut borrowed =
            outputs.iter().map(|(_, target)| borrow_readwrite::<T>(target)).collect::<PyResult<Vec<_>>>()?;
        let targets = borrowed.iter_mut().map(|target| Ok(target.as_slice_mut()?));
        let targets = targets.collect::<PyResult<Vec<_>>>()?;
        run_cancellable(token, |context| {
            let layout = &map_layout.to_layout()?;
            let grids = grids.iter().map(|grid| grid.to_grid(layout)).collect::<Result<Vec<_>>>()?;
            let mut levels: Vec<_> =
                grids.iter().zip(targets).map(|(grid, target)| Level { grid, target }).collect();
            let block =
                Block { origin: layout.to_memory_order(origin, 0), shape: layout.to_memory_order(shape, 1) };
            process(Source { pixels, layout, block }, &mut levels, context)
        })
    }
}

/// Returns the serialized pruned summary of a block. The last `audit_count` outputs are targets to audit, and are
/// only read.
#[pyfunction]
fn summarize_block<'py>(
    block: SourceBlock<'py>,
    rules: &Rules,
    outputs: Vec<Output<'_>>,
    token: &Bound<'py, PyAny>,
    audit_count: usize,
) -> PyResult<Column<'py, u8>> {
    let rules = &rules.0;
    let bytes = with_pixel_type!(&block.0, T => block.run::<T, _>(&outputs, token, |source, levels, context| {
        let (levels, audits) = levels.split_at_mut(levels.len() - audit_count);
        let (mut summary, runs) = Summary::new(source, levels, rules, context)?;
        for Level { grid, target } in audits {
            append_audit_level(&mut summary, &runs, (grid, target), rules)?;
        }
        PrunedSummary::new(summary, rules)?.into_bytes()
    }))?;
    Ok(bytes.into_pyarray(block.0.py()))
}

/// Runs `process` without the GIL. Only the main thread receives Ctrl-C, so it is also cancelled once
/// `token.is_set` is true.
fn run_cancellable<R: Send>(
    token: &Bound<'_, PyAny>,
    process: impl FnOnce(Context) -> Result<R> + Send,
) -> PyResult<R> {
    let flag = token.as_unbound();
    let is_set = || Python::attach(|py| flag.getattr(py, "is_set")?.is_truthy(py)).unwrap_or(true);
    run_without_gil(token.py(), 1, |context| {
        process(Context::new(
            1,
            &CancellationToken::new(&|| context.cancellation.check().is_err() || is_set()),
        ))
    })
}

#[pyfunction]
fn pool_majority(
    block: SourceBlock<'_>,
    rules: &Rules,
    outputs: Vec<Output<'_>>,
    token: &Bound<'_, PyAny>,
) -> PyResult<()> {
    with_pixel_type!(&block.0, T => block.run::<T, _>(&outputs, token, |source, levels, context| {
        levels.iter_mut().try_for_each(|level| source.pool_majority(level, &rules.0, context))
    }))
}

/// Merges the pruned summaries of consecutive blocks along an axis. They are added one at a time, so that
/// their serialized forms are never all in memory.
#[pyclass(module = "matchdown._core.chunks")]
struct SummaryMerger {
    layout: Layout,
    /// The merge axis, in memory order.
    axis: usize,
    /// If set, the only level whose edges are kept.
    level: Option<usize>,
    rules: Py<Rules>,
    merged: Option<PrunedSummary>,
}

#[pymethods]
impl SummaryMerger {
    #[new]
    fn new(map_layout: MapLayout, axis: usize, level: Option<usize>, rules: Py<Rules>) -> PyResult<Self> {
        let layout = map_layout.to_layout().map_err(|error| to_py_error(&error))?;
        let logical_axes = layout.to_memory_order(&[Some(0), Some(1), Some(2)], None);
        let axis = logical_axes.iter().take_while(|&&logical| logical != Some(axis)).count();
        Ok(Self { layout, axis, level, rules, merged: None })
    }

    fn add(&mut self, summary: PyReadonlyArray1<'_, u8>) -> PyResult<()> {
        let bytes = summary.as_slice()?;
        run_without_gil(summary.py(), 1, |_| {
            let next = PrunedSummary::from_bytes(bytes, self.level)?;
            let Some(merged) = &mut self.merged else {
                self.merged = Some(next);
                return Ok(());
            };
            merged.merge(next, self.axis, &self.rules.get().0)
        })
    }

    fn finish<'py>(&mut self, token: &Bound<'py, PyAny>) -> PyResult<Column<'py, u8>> {
        let bytes = run_cancellable(token, |context| {
            let merged = self.merged.take().ok_or(Error::InvalidSummary)?;
            merged.prune(&self.rules.get().0, context.cancellation)?.into_bytes()
        })?;
        Ok(bytes.into_pyarray(token.py()))
    }

    fn solve<'py>(&mut self, grid: GridArgument, token: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
        let result = run_cancellable(token, |context| {
            let merged = self.merged.take().ok_or(Error::InvalidSummary)?;
            merged.solve(&grid.to_grid(&self.layout)?, &self.rules.get().0, context.cancellation)
        })?;
        to_column_dict(token.py(), result)
    }
}

fn to_column_dict(py: Python<'_>, result: LevelResult) -> PyResult<Bound<'_, PyDict>> {
    let LevelResult {
        region_count,
        speck_count,
        dropped_count,
        patch,
        present_labels,
        lost_labels,
        conflict_regions,
        conflicts,
        preserves_area,
    } = result;
    let columns = PyDict::new(py);
    let rows = conflict_regions.iter();
    columns.set_item("n_regions", collect_column(py, [region_count as i64])?)?;
    columns.set_item("n_specks", collect_column(py, [speck_count as i64])?)?;
    columns.set_item("n_given_up", collect_column(py, [dropped_count as i64])?)?;
    columns.set_item("preserves_area", collect_column(py, [i64::from(preserves_area)])?)?;
    columns.set_item("patch_cell", collect_column(py, patch.iter().map(|&(cell, _)| cell as i64))?)?;
    columns.set_item("patch_label", collect_column(py, patch.iter().map(|&(_, label)| label))?)?;
    columns.set_item("lost_label", lost_labels.into_pyarray(py))?;
    columns.set_item("target_label", present_labels.into_pyarray(py))?;
    columns.set_item("label", collect_column(py, rows.clone().map(|row| row.region.label))?)?;
    columns.set_item("area", collect_column(py, rows.clone().map(|row| row.region.area as i64))?)?;
    columns.set_item(
        "first_pixel",
        collect_column(py, rows.clone().map(|row| row.region.first_pixel as i64))?,
    )?;
    columns.set_item("tier", collect_column(py, rows.clone().map(|row| i64::from(row.tier)))?)?;
    columns.set_item("cell", collect_column(py, rows.map(|row| row.cell.map_or(-1, |cell| cell as i64)))?)?;
    let conflicts = conflicts.iter();
    columns.set_item(
        "n_rows",
        collect_column(py, conflicts.clone().map(|conflict| conflict.regions.len() as i64))?,
    )?;
    columns.set_item(
        "n_cells",
        collect_column(py, conflicts.clone().map(|conflict| conflict.cells.len() as i64))?,
    )?;
    let target_cells = conflicts.flat_map(|conflict| &conflict.cells).map(|&cell| cell as i64);
    columns.set_item("conflict_cell", collect_column(py, target_cells)?)?;
    Ok(columns)
}

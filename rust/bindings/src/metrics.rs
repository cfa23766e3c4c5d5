//! `matchdown._core.metrics`: the kernels of the evaluation metrics.

use matchdown_core::NONE;
use matchdown_core::base::memory;
use matchdown_core::matching::{self, Graph};
use matchdown_core::metrics::{self, ContingencyTable, DistanceParams, Extent, NearPairs};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::arguments::{Column, Pixels, borrow_readonly, collect_column, with_pixel_type};
use crate::call::{choose_thread_count, run_without_gil};
use crate::rules::Rules;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(assign, module)?)?;
    module.add_function(wrap_pyfunction!(measure_extents, module)?)?;
    module.add_function(wrap_pyfunction!(count_foreground, module)?)?;
    module.add_function(wrap_pyfunction!(find_near_pairs, module)?)?;
    module.add_function(wrap_pyfunction!(find_single_label, module)?)?;
    module.add_function(wrap_pyfunction!(score_surfaces, module)?)?;
    module.add_function(wrap_pyfunction!(build_table, module)?)
}

/// Evaluates `$work` without the GIL, on the pixel slices of two maps of any item sizes.
macro_rules! with_map_pair {
    ($truth:ident, $pred:ident, $threads:expr, |$context:ident| $work:expr) => {
        with_pixel_type!($truth, T => with_pixel_type!($pred, U => {
            let py = $truth.py();
            let borrowed = (borrow_readonly::<T>($truth)?, borrow_readonly::<U>($pred)?);
            let $truth = borrowed.0.as_slice()?;
            let $pred = borrowed.1.as_slice()?;
            let thread_count = choose_thread_count(size_of_val($truth) + size_of_val($pred), $threads);
            run_without_gil(py, thread_count, |$context| $work)
        }))
    };
}

#[pyfunction]
fn count_foreground(
    truth: &Pixels<'_>,
    pred: &Pixels<'_>,
    threads: Option<usize>,
) -> PyResult<(u64, u64, u64)> {
    let counts =
        with_map_pair!(truth, pred, threads, |context| metrics::count_foreground(truth, pred, context))?;
    Ok((counts.truth, counts.pred, counts.both))
}

#[pyfunction]
fn find_single_label(pixels: &Pixels<'_>) -> PyResult<Option<u64>> {
    with_pixel_type!(pixels, T => {
        let py = pixels.py();
        let borrowed = borrow_readonly::<T>(pixels)?;
        let pixels = borrowed.as_slice()?;
        run_without_gil(py, 1, |context| metrics::find_single_label(pixels, context))
    })
}

#[pyfunction]
fn score_surfaces<'py>(
    truth: &Pixels<'py>,
    pred: &Pixels<'py>,
    labels: PyReadonlyArray1<'py, u64>,
    axes: ([usize; 3], [f64; 3], [usize; 3]),
    tolerance: f64,
    threads: Option<usize>,
) -> PyResult<(Column<'py, f64>, Column<'py, f64>)> {
    let py = truth.py();
    let labels = labels.as_slice()?.as_chunks().0;
    let (shape, spacing, axis_order) = axes;
    let params = DistanceParams { shape, spacing, axis_order, tolerance };
    let scores = with_map_pair!(truth, pred, threads, |context| metrics::compute_surface_scores(
        truth, pred, labels, params, context
    ))?;
    Ok((
        collect_column(py, scores.iter().map(|score| score.hd95))?,
        collect_column(py, scores.iter().map(|score| score.dice))?,
    ))
}

#[pyfunction]
fn build_table<'py>(
    truth: &Pixels<'py>,
    pred: &Pixels<'py>,
    true_rules: &Rules,
    pred_rules: &Rules,
    threads: Option<usize>,
) -> PyResult<(Column<'py, u64>, Column<'py, u64>, Column<'py, i64>, Column<'py, i64>, Column<'py, i64>)> {
    let py = truth.py();
    let encodings = [true_rules.0.encoding, pred_rules.0.encoding];
    let table = with_map_pair!(truth, pred, threads, |context| ContingencyTable::new(
        truth, pred, encodings, context
    ))?;
    Ok((
        table.true_labels.into_pyarray(py),
        table.pred_labels.into_pyarray(py),
        table.rows.into_pyarray(py),
        table.columns.into_pyarray(py),
        table.pixels.into_pyarray(py),
    ))
}

#[pyfunction]
fn measure_extents<'py>(
    pixels: &Pixels<'py>,
    plane: [usize; 2],
    rules: &Rules,
) -> PyResult<(Column<'py, u64>, Column<'py, f64>)> {
    let py = pixels.py();
    let label_extents = with_pixel_type!(pixels, T => {
        let borrowed = borrow_readonly::<T>(pixels)?;
        let pixels = borrowed.as_slice()?;
        run_without_gil(py, 1, |context| metrics::measure_extents(pixels, plane, rules.0.encoding, context))?
    });
    let points = |Extent { area, sums, first, last }: Extent| {
        [
            sums.map(|sum| sum as f64 / area as f64),
            first.map(|coordinate| coordinate as f64),
            last.map(|coordinate| coordinate as f64),
        ]
    };
    Ok((
        collect_column(py, label_extents.iter().map(|&(label, _)| label))?,
        collect_column(py, label_extents.iter().flat_map(|&(_, extent)| points(extent)).flatten())?,
    ))
}

#[pyfunction]
fn find_near_pairs<'py>(
    truth: PyReadonlyArray1<'py, f64>,
    pred: PyReadonlyArray1<'py, f64>,
    radius: f64,
) -> PyResult<(Column<'py, i64>, Column<'py, i64>, Column<'py, f64>)> {
    let py = truth.py();
    let truth = truth.as_slice()?.as_chunks().0;
    let pred = pred.as_slice()?.as_chunks().0;
    let pairs = run_without_gil(py, 1, |context| NearPairs::new(truth, pred, radius, context.cancellation))?;
    Ok((pairs.rows.into_pyarray(py), pairs.columns.into_pyarray(py), pairs.distances.into_pyarray(py)))
}

#[pyfunction]
fn assign<'py>(
    rows: PyReadonlyArray1<'py, i64>,
    columns: PyReadonlyArray1<'py, i64>,
    costs: PyReadonlyArray1<'py, i64>,
) -> PyResult<Column<'py, i64>> {
    let py = rows.py();
    let rows = rows.as_slice()?;
    let columns = columns.as_slice()?;
    let costs = costs.as_slice()?;
    let mates = run_without_gil(py, 1, |context| {
        let count_vertices = |indices: &[i64]| indices.iter().max().map_or(0, |&last| last as usize + 1);
        let edges = rows
            .iter()
            .zip(columns)
            .zip(costs)
            .map(|((&row, &column), &cost)| (row as u32, column as u32, cost));
        let graph = Graph::new(count_vertices(rows), count_vertices(columns), edges)?;
        Ok(matching::solve(&graph, &memory::zeroed(graph.row_count())?, context.cancellation)?.row_mates)
    })?;
    collect_column(py, mates.into_iter().map(|mate| if mate == NONE { -1 } else { i64::from(mate) }))
}

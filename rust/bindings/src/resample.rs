//! `matchdown._core.resample`: targets under an affine transform or a coordinate field.

use matchdown_core::geometry::Layout;
use matchdown_core::pipeline::Level;
use matchdown_core::resample::{self, Field, Mapping, Sampling, SourceAxis};
use numpy::{IntoPyArray, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arguments::{Column, GridArgument, Pixels, borrow_readwrite, with_pixel_type};
use crate::call::{choose_thread_count, run_without_gil, to_py_error};
use crate::region_map::{RegionMap, Solution};
use crate::rules::Rules;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(measure_derivatives, module)?)?;
    module.add_function(wrap_pyfunction!(solve, module)?)
}

/// The sample grid. Its fields are read from the Python object of the same name, which documents them.
#[derive(FromPyObject)]
struct Samples<'py> {
    grid: GridArgument,
    shape: Vec<usize>,
    axes: Vec<(usize, f64, Vec<f64>, [bool; 2])>,
    field: Option<(PyReadonlyArrayDyn<'py, f64>, Vec<usize>, Vec<f64>)>,
    center_votes: u32,
    fine_axes: Vec<(usize, usize)>,
}

/// Views C- or Fortran-contiguous `coordinates` of shape `(ndim, *shape)` as a field.
fn view_field<'a>(coordinates: &'a PyReadonlyArrayDyn<'_, f64>) -> PyResult<Field<'a>> {
    let get_stride =
        |axis| coordinates.strides().get(axis).map_or(0, |bytes: &isize| bytes.unsigned_abs() / 8);
    Ok(Field {
        values: coordinates.as_slice()?,
        component_stride: get_stride(0),
        shape: [1, 2, 3].map(|axis| coordinates.shape().get(axis).copied().unwrap_or(1)),
        strides: [1, 2, 3].map(get_stride),
    })
}

/// Returns the largest absolute step of each source coordinate, along each of three axes of the target.
#[pyfunction]
fn measure_derivatives(
    coordinates: PyReadonlyArrayDyn<'_, f64>,
    source_shape: Vec<usize>,
) -> PyResult<[Vec<f64>; 3]> {
    let field = view_field(&coordinates)?;
    run_without_gil(coordinates.py(), 1, |context| {
        field.measure_derivatives(&source_shape, context.cancellation)
    })
}

/// Writes the target of one map. Also returns, for each of its regions, whether the target's extent overlaps
/// it.
#[pyfunction]
fn solve<'py>(
    source: &RegionMap,
    rules: &Bound<'py, Rules>,
    samples: Samples<'py>,
    fill: u64,
    target: &Pixels<'py>,
    fortran: bool,
    threads: Option<usize>,
) -> PyResult<(Solution, Column<'py, bool>)> {
    let py = rules.py();
    let core_rules = &rules.get().0;
    let source = &source.map;
    let Samples { grid, shape, axes, field, center_votes, fine_axes } = samples;
    let layout = Layout::new(&shape, fortran).map_err(|error| to_py_error(&error))?;
    let grid = &grid.to_grid(&layout).map_err(|error| to_py_error(&error))?;
    let axis = |(pixels, origin, steps, extended)| SourceAxis { pixels, origin, steps, extended };
    let mapping = match &field {
        Some((coordinates, source_shape, radii)) => Mapping::Field {
            field: view_field(coordinates)?,
            source_shape: source_shape.clone(),
            radii: radii.clone(),
        },
        None => Mapping::Affine(axes.into_iter().map(axis).collect()),
    };
    let sampling = Sampling { layout, grid, mapping, fill };
    let threads = choose_thread_count(layout.shape.into_iter().fold(1, usize::saturating_mul), threads);
    let (map, in_view) =
        run_without_gil(py, threads, |context| sampling.sample_regions(source, core_rules, context))?;
    let solution = with_pixel_type!(target, T => {
        let mut borrowed = borrow_readwrite::<T>(target)?;
        let level = Level { grid, target: borrowed.as_slice_mut()? };
        run_without_gil(py, threads, |context| {
            resample::solve(map, level, center_votes, &fine_axes, core_rules, context)
        })?
    });
    Ok((Solution::new(solution, rules, threads)?, in_view.into_pyarray(py)))
}

//! Argument types that several functions share: pixel arrays and grids.

use matchdown_core::base::error::{MAX_AXIS, Result};
use matchdown_core::base::memory;
use matchdown_core::geometry::{Axis, Grid, Layout};
use numpy::{
    Element, IntoPyArray, PyArray1, PyArrayDyn, PyArrayMethods, PyReadonlyArray1, PyReadwriteArrayDyn,
    PyUntypedArray,
};
use pyo3::prelude::*;

use crate::call::to_py_error;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_AXIS", MAX_AXIS)?;
    module.add_function(wrap_pyfunction!(compute_cell_starts, module)?)
}

/// A contiguous array of unsigned integers of any item size. Input arrays must be one-dimensional.
pub type Pixels<'py> = Bound<'py, PyUntypedArray>;
pub type Column<'py, T> = Bound<'py, PyArray1<T>>;

/// Evaluates `$body` with the type alias `$pixel` bound to the element type of `$pixels`.
macro_rules! with_pixel_type {
    ($pixels:expr, $pixel:ident => $body:expr) => {
        match numpy::PyArrayDescrMethods::itemsize(&numpy::PyUntypedArrayMethods::dtype($pixels)) {
            1 => with_pixel_type!(@as u8, $pixel, $body),
            2 => with_pixel_type!(@as u16, $pixel, $body),
            4 => with_pixel_type!(@as u32, $pixel, $body),
            _ => with_pixel_type!(@as u64, $pixel, $body),
        }
    };
    (@as $type:ty, $pixel:ident, $body:expr) => {{
        type $pixel = $type;
        $body
    }};
}
pub(crate) use with_pixel_type;

pub fn borrow_readonly<'py, T: Element>(pixels: &Pixels<'py>) -> PyResult<PyReadonlyArray1<'py, T>> {
    Ok(pixels.cast::<PyArray1<T>>()?.try_readonly()?)
}

pub fn borrow_readwrite<'py, T: Element>(pixels: &Pixels<'py>) -> PyResult<PyReadwriteArrayDyn<'py, T>> {
    Ok(pixels.cast::<PyArrayDyn<T>>()?.try_readwrite()?)
}

pub fn collect_column<T: Element>(
    py: Python<'_>,
    values: impl IntoIterator<Item = T>,
) -> PyResult<Column<'_, T>> {
    Ok(memory::collect(values).map_err(|error| to_py_error(&error))?.into_pyarray(py))
}

#[derive(FromPyObject)]
pub enum GridArgument {
    /// The source shape, the target shape, and the integer factors, or `None` for a fractional scale.
    Plain(Vec<usize>, Vec<usize>, Option<Vec<usize>>),
    /// The source shape, the target shape, the factors, and the shift of each axis.
    Shifted(Vec<usize>, Vec<usize>, Vec<usize>, Vec<usize>),
}

impl GridArgument {
    fn source_shape(&self) -> &[usize] {
        let (Self::Plain(source, ..) | Self::Shifted(source, ..)) = self;
        source
    }

    fn axis(&self, axis: usize) -> Axis {
        match self {
            Self::Plain(source, _, Some(factors)) => Axis::with_factor(source[axis], factors[axis]),
            Self::Plain(source, target, None) => Axis::with_cell_count(source[axis], target[axis]),
            Self::Shifted(source, target, factors, shifts) => {
                let shifted = Axis::with_shifted_factor(source[axis], factors[axis], shifts[axis]);
                debug_assert_eq!(shifted.cell_count, target[axis]);
                shifted
            }
        }
    }

    pub fn to_grid(&self, layout: &Layout) -> Result<Grid> {
        Grid::new(layout, &(0..self.source_shape().len()).map(|axis| self.axis(axis)).collect::<Vec<_>>())
    }
}

/// Returns the first pixel of each cell along `axis`, followed by the axis length.
#[pyfunction]
fn compute_cell_starts(py: Python<'_>, grid: GridArgument, axis: usize) -> PyResult<Column<'_, i64>> {
    if grid.source_shape()[axis] == 0 {
        return collect_column(py, [0]);
    }
    let axis = grid.axis(axis);
    collect_column(py, (0..axis.cell_count + 1).map(|cell| axis.start(cell) as i64))
}

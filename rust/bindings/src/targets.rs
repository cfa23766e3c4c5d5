//! `matchdown._core.targets`: the kernels that encode and decode training targets.

use matchdown_core::training::stars::{LabelImage, Stars};
use matchdown_core::training::suppression::{self, Candidates};
use matchdown_core::training::{CellCenters, affinity};
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use crate::arguments::{Column, Pixels, borrow_readonly, with_pixel_type};
use crate::call::run_without_gil;
use crate::region_map::RegionMap;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(label_components, module)?)?;
    module.add_function(wrap_pyfunction!(paint_polygons, module)?)?;
    module.add_function(wrap_pyfunction!(compute_stars, module)?)
}

#[pyfunction]
fn label_components<'py>(
    foreground: PyReadonlyArray1<'py, bool>,
    links: PyReadonlyArray1<'py, bool>,
    steps: Vec<usize>,
) -> PyResult<Column<'py, u32>> {
    let py = foreground.py();
    let foreground = foreground.as_slice()?;
    let links = links.as_slice()?;
    let ids = run_without_gil(py, 1, |context| {
        affinity::label_components(foreground, links, &steps, context.cancellation)
    })?;
    Ok(ids.into_pyarray(py))
}

#[pyfunction]
fn compute_stars<'py>(
    image: (Pixels<'py>, [usize; 2], bool, Option<usize>),
    source: &RegionMap,
    owners: PyReadonlyArray1<'py, u32>,
    centers: (usize, [f64; 2]),
    rays: usize,
) -> PyResult<(Column<'py, f32>, Column<'py, f32>)> {
    let (pixels, shape, is_fortran, _) = image;
    let py = pixels.py();
    let owners = owners.as_slice()?;
    let cell_centers = CellCenters { column_count: centers.0, pitch: centers.1 };
    let stars = with_pixel_type!(&pixels, T => {
        let borrowed = borrow_readonly::<T>(&pixels)?;
        let image = LabelImage { pixels: borrowed.as_slice()?, shape, is_fortran };
        run_without_gil(py, 1, |context| {
            Stars::new(&image, &source.map, owners, cell_centers, rays, context.cancellation)
        })?
    });
    Ok((stars.offsets.into_pyarray(py), stars.distances.into_pyarray(py)))
}

#[pyfunction]
fn paint_polygons(
    candidates: (PyReadonlyArray1<'_, i64>, PyReadonlyArray1<'_, f32>, PyReadonlyArray1<'_, f32>),
    centers: (usize, [f64; 2]),
    rays: usize,
    max_iou: f64,
    shape: [usize; 2],
    mut labels: PyReadwriteArray1<'_, u32>,
) -> PyResult<()> {
    let cells = candidates.0.as_slice()?;
    let offsets = candidates.1.as_slice()?;
    let distances = candidates.2.as_slice()?;
    let candidates = Candidates {
        cell_centers: CellCenters { column_count: centers.0, pitch: centers.1 },
        cells,
        offsets,
        distances,
        ray_count: rays,
    };
    let py = labels.py();
    let labels = labels.as_slice_mut()?;
    run_without_gil(py, 1, |context| {
        suppression::rasterize_with_nms(&candidates, max_iou, shape, labels, context.cancellation)
    })
}

"""`warp`, compared with SimpleITK's `sitkLabelLinear` and GDAL's mode resampling, on one thread.

python -m benches.scripts.warp [TABLE ...] [--data DATA]
"""

import argparse
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from scipy.spatial.transform import Rotation

import matchdown as md
from benches.common import maps
from benches.common.measure import measure_best_times, print_table
from benches.scripts.any_grid import load_nifti, make_grid_arguments
from matchdown._resample import sample_nearest

MAX_TIME_RATIO = 0.5  # Relative to each peer.
CELL_LENGTHS = (1, 2.4, 8)


def load_maps(data_directory):
    """Return the name and the labels of each map."""
    cases = {kind: maps.load(kind, data_directory)[0].labels for kind in ("nuclei", "frame", "embryo")}
    if data_directory:
        cases["land cover"] = md.io.read(data_directory / "landcover/nlcd2011.tif").labels
        lesions = load_nifti(data_directory / "lesions/ms_patient01.nii.gz")
        cases["lesions"] = np.asarray(lesions.dataobj, np.uint8).T
    return cases.items()


def make_rotation(source_shape, cell_length):
    """Return a matrix that rotates about the center, and the shape of its grid."""
    ndim = len(source_shape)
    angles = [0, 0, 15] if ndim == 2 else [10, 5, 15]
    shape = np.ceil(np.divide(source_shape, cell_length)).astype(int)
    linear = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()[:ndim, :ndim] * cell_length
    offset = np.subtract(source_shape, 1) / 2 - linear @ (shape - 1) / 2
    return nibabel.affines.from_matvec(linear, offset), tuple(shape.tolist())


def make_field(matrix, shape):
    """Return the coordinates of `matrix` after a smooth displacement of up to two cells."""
    cells = np.indices(shape) + 2 * np.sin(np.indices(shape)[::-1] / 20)
    return np.tensordot(matrix[:-1], [*cells, np.ones(shape)], 1)


def make_itk_call(labels, transform, shape):
    import SimpleITK

    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    if transform.ndim == 2:  # ITK lists the axes in reverse.
        linear, offset = transform[-2::-1, -2::-1], transform[-2::-1, -1]
        itk_transform = SimpleITK.AffineTransform(linear.ravel(), offset.tolist())
    else:
        displacements = np.moveaxis((transform - np.indices(shape))[::-1], 0, -1)
        itk_transform = SimpleITK.DisplacementFieldTransform(SimpleITK.GetImageFromArray(displacements, True))
    arguments = SimpleITK.GetImageFromArray(labels), shape[::-1], itk_transform, SimpleITK.sitkLabelLinear
    return lambda: SimpleITK.GetArrayFromImage(SimpleITK.Resample(*arguments))


def make_gdal_call(labels, matrix, shape):
    from rasterio import Affine
    from rasterio.warp import Resampling, reproject

    # GDAL maps the corners of pixels, with the column first.
    linear = matrix[1::-1, 1::-1]
    offset = matrix[1::-1, 2] + 0.5 - linear.sum(axis=1) / 2
    source_transform = Affine(30, 0, 5e5, 0, -30, 4e6)
    geometry = {
        "src_transform": source_transform,
        "dst_transform": source_transform * Affine(*np.column_stack([linear, offset]).ravel()),
        "src_crs": "EPSG:32612",
        "dst_crs": "EPSG:32612",
    }
    return lambda: reproject(labels, np.zeros(shape, labels.dtype), resampling=Resampling.mode, **geometry)[0]


def iter_speed_rows(options):
    for name, labels in load_maps(options.data):
        for cell_length in CELL_LENGTHS:
            matrix, shape = make_rotation(labels.shape, cell_length)
            for form, transform in ("matrix", matrix), ("field", make_field(matrix, shape)):
                calls = [partial(md.warp, labels, transform, shape, threads=1)]
                calls.append(make_itk_call(labels, transform, shape))
                if form == "matrix" and labels.ndim == 2:
                    calls.append(make_gdal_call(labels, matrix, shape))
                # The peers rescue no region, so their grids are checked against the majority target.
                majority = md.warp(labels, transform, shape, max_changed=0)
                assert all((call() == majority).mean() > 0.6 for call in calls[1:])
                seconds, *peer_seconds = measure_best_times(*calls, rounds=5, budget=0.2)
                ratios = [seconds / peer for peer in peer_seconds]
                within_limit = "yes" if max(ratios) <= MAX_TIME_RATIO else "NO"
                yield name, cell_length, form, 1e3 * seconds, *[*ratios, "-"][:2], within_limit


def iter_lesion_rows(options):
    if not options.data:
        return
    image = load_nifti(options.data / "lesions/ms_patient01.nii.gz")
    mask = np.asarray(image.dataobj) > 0
    for grid in 2, 3, 4, "oblique":
        arguments = make_grid_arguments(image, grid)
        report = md.solve_resample(image, preserve="area", **arguments)
        cell_volume = abs(np.linalg.det(report.image.affine) / np.linalg.det(image.affine))
        for method, target in ("nearest", sample_nearest(image, **arguments)), ("area", report.target):
            restored = sample_nearest(nibabel.Nifti1Image(target, report.image.affine), like=image) > 0
            dice = 200 * (restored & mask).sum() / (restored.sum() + mask.sum())
            # A lesion is lost if the restored mask has none of its voxels.
            ids = md.label_regions(mask)
            lost_count = ids.max() - np.count_nonzero(np.unique(ids[restored]))
            volume_ratio = np.count_nonzero(target) * cell_volume / mask.sum()
            yield grid, method, f"{volume_ratio:.4f}", f"{dice:.1f}", ids.max(), lost_count


TABLES = {
    "speed": (
        iter_speed_rows,
        "map, pixels per cell, transform, our ms, over sitkLabelLinear, over GDAL's mode, within limit",
    ),
    "lesions": (iter_lesion_rows, "grid, method, volume / source, Dice, lesions, lost"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=[[], *TABLES], metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--data", type=Path, help="the directory of real maps")
    options = parser.parse_args()
    for name in options.tables or TABLES:
        iter_rows, headings = TABLES[name]
        print_table(name, headings.split(", "), iter_rows(options))


if __name__ == "__main__":
    main()

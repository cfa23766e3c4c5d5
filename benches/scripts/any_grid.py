"""`resample`, compared with its peers. `make interop` installs the peers.

python -m benches.scripts.any_grid [TABLE ...] [--data DATA] [--atlases /usr/share/mricron/templates]
"""

import argparse
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from scipy.ndimage import affine_transform
from scipy.spatial.transform import Rotation

import matchdown as md
from benches.common.measure import measure_best_times, measure_extra_bytes, print_table

ATLASES = (
    "aal",
    "AICHAmc",
    "brodmann",
    "HarvardOxford-cort-maxprob-thr0-1mm",
    "inia19-NeuroMaps",
    "jhu189",
    "JHU-WhiteMatter-labels-1mm",
    "JHU-WhiteMatter-labels-2mm",
    "natbrainlab",
)
GRIDS = (2, 2.4, 3, "oblique")
MAX_TIME_RATIO = 0.5  # Relative to the fastest peer.
MAX_MEMORY_RATIO = 3  # Relative to the size of the source.


def load_nifti(path):
    image = nibabel.load(path, mmap=False)
    return nibabel.Nifti1Image(np.asanyarray(image.dataobj), image.affine, image.header)


def make_grid_arguments(image, grid):
    """Return the `resample` arguments for `grid`: a spacing, or an fMRI-like 3x3x3.3 mm grid rotated by 15
    degrees.
    """
    if grid != "oblique":
        return {"spacing": grid}
    spacing = np.array([3, 3, 3.3])
    source = np.array(image.shape)
    shape = np.ceil(1.1 * source * image.header.get_zooms() / spacing).astype(int)
    linear = Rotation.from_euler("x", 15, degrees=True).as_matrix() * spacing
    origin = nibabel.affines.apply_affine(image.affine, (source - 1) / 2) - linear @ (shape - 1) / 2
    return {
        "like": nibabel.Nifti1Image(np.zeros(shape, np.uint8), nibabel.affines.from_matvec(linear, origin))
    }


def resample_nearest(labels, source, target):
    to_source = np.linalg.solve(source.affine, target.affine)
    return affine_transform(
        labels, to_source[:3, :3], to_source[:3, 3] + 1e-7, target.shape, order=0, mode="grid-constant"
    )


def compute_mean_dice(source, target):
    count_labels = partial(np.bincount, minlength=int(source.max()) + 1)
    source_areas = count_labels(source.ravel("K"))
    target_areas = count_labels(target.ravel("K"))
    intersections = count_labels(source[source == target])
    return 200 * np.mean((intersections / (source_areas + target_areas).clip(1))[1:][source_areas[1:] > 0])


def iter_atlas_rows(options):
    for name in ATLASES:
        image = load_nifti(options.atlases / f"{name}.nii.gz")
        labels = np.ascontiguousarray(image.dataobj)
        for grid in GRIDS:
            report = md.solve_resample(image, **make_grid_arguments(image, grid))
            assert (~report.regions["kept"]).sum() == report.lower_bound
            assert report.lower_bound == sum(len(regions) - len(cells) for regions, cells in report.conflicts)
            sampled = resample_nearest(labels, image, report.image)
            shape = report.target.shape
            # Compute each pixel's cell index once, for both reconstructions. Pixels outside the grid get
            # index -1.
            cells = (
                resample_nearest(
                    np.arange(1, sampled.size + 1, dtype=np.int32).reshape(shape), report.image, image
                )
                - 1
            )
            dice = [
                compute_mean_dice(labels, np.append(target, labels.dtype.type(0))[cells])
                for target in (sampled, report.target)
            ]
            n_labels = np.count_nonzero(np.bincount(labels.ravel())[1:])
            lost = n_labels - np.count_nonzero(np.unique(sampled)), len(report.lost_labels)
            yield (
                name[:26],
                grid,
                n_labels,
                *lost,
                report.n_lost,
                report.n_outside,
                *(f"{score:.2f}" for score in dice),
            )


def iter_volume_paths(options):
    """Yield the volumes' paths. The peers' time grows with the label count, so the first has one label."""
    names = "lesions/ms_patient01", "nifti/head_float32", "nifti/ct_organs"
    yield from (options.data / f"{name}.nii.gz" for name in names if options.data)
    yield options.atlases / "aal.nii.gz"


def make_itk_image(labels, affine):
    """Return `labels` as a SimpleITK image, converting `affine` from RAS to ITK's LPS coordinates."""
    import SimpleITK

    lps_affine = np.diag([-1, -1, 1]) @ affine[:3]
    spacing = np.linalg.norm(lps_affine[:, :3], axis=0)
    image = SimpleITK.GetImageFromArray(labels.T)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((lps_affine[:, :3] / spacing).ravel().tolist())
    image.SetOrigin(lps_affine[:, 3].tolist())
    return image


def iter_speed_rows(options):
    import SimpleITK
    from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape

    for path in iter_volume_paths(options):
        image = load_nifti(path)
        labels = np.asarray(image.dataobj)
        zooms = np.array(image.header.get_zooms(), float)
        source = make_itk_image(labels, image.affine)
        if labels.dtype.kind == "f":  # sitkLabelLinear takes only integers.
            source = SimpleITK.Cast(source, SimpleITK.sitkUInt16)
        for grid in 2.4 * zooms.min().item(), 3.7 * zooms.min().item(), "oblique":
            target = md.resample(image, **make_grid_arguments(image, grid))
            like = make_itk_image(np.asarray(target.dataobj), target.affine)
            calls = [
                partial(md.resample, source, like=like),
                partial(SimpleITK.Resample, source, like, interpolator=SimpleITK.sitkLabelLinear),
            ]
            if grid != "oblique" and len(np.unique(target.dataobj)) < options.max_labels:
                calls.append(
                    partial(
                        resample_data_or_seg_to_shape, labels[None], target.shape, zooms, [grid] * 3, True, 1
                    )
                )
            matchdown_seconds, *peer_seconds = measure_best_times(*calls, rounds=5, budget=0.3)
            setup = (
                "from benches.scripts.any_grid import load_nifti, make_grid_arguments\n"
                f"image = load_nifti({str(path)!r}); arguments = make_grid_arguments(image, {grid!r})\n"
                "md.resample(image.slicer[:9, :9, :9], spacing=2.4)"
            )
            memory = measure_extra_bytes(setup, "md.resample(image, **arguments)") / labels.nbytes
            ratio = matchdown_seconds / min(peer_seconds)
            within_limit = "yes" if ratio <= MAX_TIME_RATIO and memory <= MAX_MEMORY_RATIO else "NO"
            times = [1e3 * seconds for seconds in (matchdown_seconds, *peer_seconds)] + ["-"] * (
                2 - len(peer_seconds)
            )
            yield path.name.removesuffix(".nii.gz"), grid, *times, ratio, memory, within_limit


TABLES = {
    "atlases": (
        iter_atlas_rows,
        "atlas, grid, labels, lost by nearest, lost by us, regions lost, outside, Dice of nearest, our Dice",
    ),
    "speed": (
        iter_speed_rows,
        "map, grid, our ms, sitkLabelLinear, nnU-Net, ratio, memory / source, within limits",
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=[[], *TABLES], metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--data", type=Path, help="the directory of real maps")
    parser.add_argument("--atlases", type=Path, default=Path("/usr/share/mricron/templates"))
    parser.add_argument(
        "--most-labels",
        type=int,
        default=5,
        dest="max_labels",
        help="skip nnU-Net from this label count, as it resizes each label separately",
    )
    options = parser.parse_args()
    for name in options.tables or TABLES:
        iter_rows, headings = TABLES[name]
        print_table(name, headings.split(", "), iter_rows(options))


if __name__ == "__main__":
    main()

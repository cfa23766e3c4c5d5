"""Time every public function and command against a peer, on a tiny, a typical and a 10x larger map.

It needs the peers that `make interop` installs. Where there is none, the peer is plain NumPy or SciPy.
"""

import argparse
import tempfile
from functools import partial
from importlib import import_module
from inspect import isfunction
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK as sitk
import tifffile
import tinybrain
import torch
import xarray_multiscale
import zarr
from batchgeneratorsv2.transforms.utils.deep_supervision_downsampling import DownsampleSegForDSTransform
from click.testing import CliRunner
from matplotlib.figure import Figure
from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape
from PIL import Image
from scipy import ndimage
from skimage import measure

import matchdown as md
from benches.common import maps, metric_comparisons, numpy_baselines, peer_metrics
from benches.common.measure import measure_best_times, print_table
from benches.common.peer_targets import BUILDERS, decode_with_stardist
from matchdown import metrics
from matchdown.cli._app import app

SIDES = (64, 512, 1624)
FACTOR = 8
# These functions take no label map, or are timed as part of another row.
UNTIMED_FUNCTIONS = {"count_scores", "find_labels", "is_store", "loss_by_area", "neighbours", "pool"}


def run_all_baselines(labels):
    return [
        getattr(numpy_baselines, name)(labels, FACTOR)
        for name in md.baselines.__all__
        if name != "soft_labels"
    ]


def iter_downsample_calls(pair, _):
    labels = pair.truth
    target = md.downsample(labels, FACTOR)
    pool = partial(tinybrain.downsample_segmentation, labels.T, (2, 2, 1), num_mips=3)
    rescue = partial(numpy_baselines.greedy_rescue, labels, FACTOR)
    yield "downsample", partial(md.downsample, labels, FACTOR), "tinybrain", pool
    yield "pyramid", partial(md.pyramid, labels, [2, 4, 8]), "tinybrain", pool
    for name, value in {"regions": "labels", "ignore": 0, "max_changed": 0.001, "intact": True}.items():
        yield (
            f"downsample, {name}",
            partial(md.downsample, labels, FACTOR, **{name: value}),
            "tinybrain",
            pool,
        )
    colors = np.stack([labels % 251, labels % 241, labels % 239], -1).astype(np.uint8)
    yield (
        "downsample, channel_axis",
        partial(md.downsample, colors, FACTOR, channel_axis=-1),
        "tinybrain",
        pool,
    )
    yield "solve_pyramid", partial(md.solve_pyramid, labels, [2, 4, 8]), "tinybrain", pool
    yield (
        "compare",
        lambda: [report.n_lost for report in md.compare(labels, FACTOR).values()],
        "NumPy",
        partial(run_all_baselines, labels),
    )
    yield "solve", lambda: md.Totals.of(md.solve(labels, FACTOR)), "NumPy", rescue
    yield "audit", lambda: md.audit(labels, target).n_lost, "NumPy", rescue
    yield (
        "upsample",
        partial(md.upsample, target, labels.shape),
        "NumPy",
        lambda: target.repeat(FACTOR, 1).repeat(FACTOR, 0),
    )
    yield (
        "label_regions",
        partial(md.label_regions, labels),
        "scikit-image",
        partial(measure.label, labels),
    )
    for name in md.baselines.__all__:
        options = {"classes": range(8)} if name == "soft_labels" else {}
        matchdown_call, peer_call = (
            partial(getattr(module, name), labels, FACTOR, **options)
            for module in (md.baselines, numpy_baselines)
        )
        yield name, matchdown_call, "NumPy", peer_call


def iter_resample_calls(pair, _):
    labels = pair.truth.astype(np.uint16)
    shape = (len(labels) * 3 // 10, len(labels) * 13 // 10)
    nearest = partial(Image.fromarray(labels).resize, shape[::-1], Image.Resampling.NEAREST)
    yield "resize", partial(md.resize, labels, shape), "Pillow, nearest", nearest
    image = sitk.GetImageFromArray(labels)
    shape = (round(len(labels) / 2.4),) * 2
    linear = partial(sitk.Resample, image, shape, interpolator=sitk.sitkLabelLinear, outputSpacing=(2.4, 2.4))
    for name in ("resample", "solve_resample"):
        yield name, partial(getattr(md, name), image, spacing=2.4), "SimpleITK", linear
    volume = labels[None, None].astype(np.int16) % 4
    arguments = volume, (1, *shape), (5, 1, 1), (5, 2.4, 2.4)
    peer_call = partial(resample_data_or_seg_to_shape, *arguments, is_seg=True, order=1)
    yield (
        "resample_seg_to_shape",
        partial(md.adapters.resample_seg_to_shape, *arguments),
        "nnU-Net",
        peer_call,
    )


def iter_adapter_calls(pair, _):
    labels = pair.truth
    scales = [1, 0.5, 0.25, 0.125]
    matchdown_call, peer_call = (
        partial(module.downsample_segmentation, labels.T, (2, 2, 1), num_mips=3)
        for module in (md.adapters, tinybrain)
    )
    yield "downsample_segmentation", matchdown_call, "tinybrain", peer_call
    matchdown_call, peer_call = (
        partial(reducer, labels, (FACTOR, FACTOR))
        for reducer in (md.adapters.windowed_matchdown, xarray_multiscale.windowed_mode)
    )
    yield "windowed_matchdown", matchdown_call, "xarray-multiscale", peer_call
    transforms = (
        md.adapters.DownsampleSegForDSTransform(scales, ignore_label=None),
        DownsampleSegForDSTransform(scales),
    )
    matchdown_call, peer_call = (
        partial(transform, segmentation=torch.from_numpy(labels[None] % 4).short())
        for transform in transforms
    )
    yield "DownsampleSegForDSTransform", matchdown_call, "nnU-Net", peer_call


def iter_metric_calls(pair, directory):
    preparers = {
        "confusion_matrix": metric_comparisons.prepare_confusion_matrix,
        "mean_iou": metric_comparisons.prepare_mean_iou,
        "match_objects": metric_comparisons.prepare_match_objects,
        "match_curve": metric_comparisons.prepare_match_curve,
        "sparse_jaccard": metric_comparisons.prepare_sparse_jaccard,
        "seg": metric_comparisons.prepare_seg_from_tiffs,
        "match_centroids": metric_comparisons.prepare_match_centroids,
        "panoptic_quality": metric_comparisons.prepare_pq_in_memory,
    } | {
        name: getattr(metric_comparisons, f"prepare_{name}")
        for name in ("aji", "mma", "e_measure", "s_measure", "weighted_f")
    }
    for name, prepare in preparers.items():
        comparison = prepare(pair, directory)
        yield (
            name,
            comparison.call,
            *min(comparison.peer_calls.items(), key=lambda peer: measure_best_times(peer[1], rounds=2)),
        )
    truth = pair.truth
    pred = pair.pred

    def count_pixels():
        true_mask = truth != 0
        pred_mask = pred != 0
        return [np.count_nonzero(mask) for mask in (true_mask, pred_mask, true_mask & pred_mask)]

    def count_pairs():
        return np.unique(truth.astype(np.int64) << 32 | pred, return_counts=True)

    def compute_distances():
        return [ndimage.distance_transform_edt(labels == 0) for labels in (truth, pred)]

    for name in ("foreground_dice", "foreground_iou"):
        yield name, partial(getattr(metrics, name), truth, pred), "NumPy", count_pixels
    for name in ("dice", "iou", "pixel_scores"):
        yield name, partial(getattr(metrics, name), truth > 0, pred > 0), "NumPy", count_pixels
    for name, options in {"hd95": {}, "surface_dice": {"tolerance": 1}, "surface_scores": {}}.items():
        yield (
            name,
            partial(getattr(metrics, name), truth > 0, pred > 0, **options),
            "SciPy",
            compute_distances,
        )
    for name in ("class_iou", "class_scores", "evaluate", "adapted_rand_error", "variation_of_information"):
        yield name, partial(getattr(metrics, name), truth, pred), "NumPy", count_pairs
    yield "evaluate_dataset", partial(metrics.evaluate_dataset, [(truth, pred)]), "NumPy", count_pairs
    masks = metric_comparisons.make_soft_pair(pair)
    measures = ("Emeasure", "Smeasure", "WeightedFmeasure")
    yield (
        "foreground_scores",
        partial(metrics.foreground_scores, *masks),
        "PySODMetrics",
        lambda: [peer_metrics.compute_sod_metric(name, [masks]) for name in measures],
    )


def iter_target_calls(pair, _):
    labels = pair.truth
    heads = md.targets
    target = md.downsample(labels, FACTOR)
    affinities = heads.affinity_targets(target)
    stars = heads.star_targets(labels, target)

    def compute_shifted_affinities():
        others = np.stack([np.roll(target, np.negative(step), (0, 1)) for step in heads.neighbours(2)])
        valid = (target != 0) & (others != 0)
        return (target != 0).astype(np.float32), (valid & (others == target)).astype(np.float32), valid

    def label_upsampled_grid():
        links = np.zeros(np.multiply(target.shape, 2), bool)
        links[::2, ::2] = affinities[0] > 0.5
        links[::2, 1::2], links[1::2, ::2] = affinities[1][::2] > 0.5
        return ndimage.label(links)[0][::2, ::2]

    yield "affinity_targets", partial(heads.affinity_targets, target), "NumPy", compute_shifted_affinities
    yield (
        "decode_affinities",
        partial(heads.decode_affinities, *affinities[:2]),
        "SciPy",
        label_upsampled_grid,
    )
    yield (
        "star_targets",
        partial(heads.star_targets, labels, target),
        "StarDist",
        partial(BUILDERS["stardist with edt"], labels, target, FACTOR),
    )
    yield (
        "decode_stars",
        partial(heads.decode_stars, *stars[:3], labels.shape),
        "StarDist",
        partial(decode_with_stardist, stars, labels.shape, FACTOR),
    )


def iter_file_calls(pair, directory):
    labels = pair.truth.astype(np.uint16)
    formats = {
        "png": (
            "Pillow",
            lambda path: Image.fromarray(labels).save(path),
            lambda path: np.asarray(Image.open(path)),
        ),
        "tif": ("tifffile", lambda path: tifffile.imwrite(path, labels, compression="zlib"), tifffile.imread),
        "nii.gz": (
            "nibabel",
            nibabel.Nifti1Image(labels, np.eye(4)).to_filename,
            lambda path: np.asarray(nibabel.load(path).dataobj),
        ),
    }
    for extension, (peer, write, read) in formats.items():
        path = directory / f"labels.{extension}"
        yield (
            f"write, {extension}",
            partial(md.io.write, path, md.io.LabelFile(labels), overwrite=True),
            peer,
            partial(write, path),
        )
        yield f"read, {extension}", partial(md.io.read, path), peer, partial(read, path)

    (directory / "slices").mkdir()
    slices = [directory / f"slices/{index}.png" for index in range(4)]
    for path in slices:
        Image.fromarray(labels).save(path)
    yield (
        "read_stack",
        partial(md.io.read_stack, directory / "slices"),
        "Pillow",
        lambda: np.stack([Image.open(path) for path in slices]),
    )

    source = zarr.create_array(directory / "in.zarr", data=labels, chunks=(512, 512))

    def copy_and_pool():
        pixels = source[:]
        for level, cells in enumerate(
            [pixels.T, *tinybrain.downsample_segmentation(pixels.T, (2, 2, 1), num_mips=3)]
        ):
            zarr.create_array(directory / f"plain/{level}", data=cells.T, chunks=(512, 512), overwrite=True)

    yield (
        "write_pyramid",
        partial(
            md.io.stores.write_pyramid,
            directory / "in.zarr",
            directory / "out.zarr",
            [2, 4, 8],
            overwrite=True,
        ),
        "Zarr, tinybrain",
        copy_and_pool,
    )

    def plot_three_panels():
        figure = Figure((12, 4))
        for ax, step in zip(figure.subplots(1, 3), (1, FACTOR, FACTOR), strict=True):
            ax.imshow(labels[::step, ::step], interpolation="nearest")
        figure.savefig(directory / "plain.png")

    yield (
        "side_by_side",
        lambda: md.plot.side_by_side(labels, FACTOR, figure=Figure()).savefig(directory / "matchdown.png"),
        "Matplotlib",
        plot_three_panels,
    )


def iter_command_calls(pair, directory):
    """The commands run in this process, so the times exclude interpreter startup."""
    for name in ("truth", "pred"):
        Image.fromarray(getattr(pair, name).astype(np.uint16)).save(directory / f"{name}.png")

    def run(command_line):
        result = CliRunner().invoke(
            app, [argument.replace("@", f"{directory}/") for argument in command_line.split()]
        )
        assert result.exit_code == 0, result.output

    def read(name):
        return np.asarray(Image.open(directory / f"{name}.png"))

    def pool_and_save(*factors):
        labels = read("truth")
        for factor in factors:
            Image.fromarray(numpy_baselines.majority(labels, factor)).save(directory / "plain.png")

    yield (
        "matchdown downsample",
        partial(run, "downsample @truth.png @small.png --factor 8 --overwrite"),
        "Pillow, NumPy",
        partial(pool_and_save, FACTOR),
    )
    yield (
        "matchdown pyramid",
        partial(run, "pyramid @truth.png @levels --factors 2 4 8 --overwrite"),
        "Pillow, NumPy",
        partial(pool_and_save, 2, 4, 8),
    )
    yield (
        "matchdown compare",
        partial(run, "compare @truth.png --factor 8"),
        "Pillow, NumPy",
        lambda: run_all_baselines(read("truth")),
    )
    yield (
        "matchdown score",
        partial(run, "score @truth.png @pred.png"),
        "Pillow, StarDist",
        lambda: peer_metrics.stardist_matching(read("truth"), read("pred"), metric_comparisons.THRESHOLDS),
    )


GROUPS = {
    "shrinking": iter_downsample_calls,
    "regridding": iter_resample_calls,
    "adapting": iter_adapter_calls,
    "scoring": iter_metric_calls,
    "training": iter_target_calls,
    "files": iter_file_calls,
    "commands": iter_command_calls,
}


def measure_group(group):
    """Return, by call name, the peer's name and the (matchdown, peer) times at each of `SIDES`."""
    results = {}
    for side in SIDES:
        truth = maps.make_blobs((side, side), side**2 // 1100, 17, seed=side)
        with tempfile.TemporaryDirectory() as directory:
            for name, matchdown_call, peer, peer_call in group(
                metric_comparisons.make_label_pair("width", truth), Path(directory)
            ):
                results[name] = (
                    peer,
                    [
                        *results.get(name, ("", []))[1],
                        measure_best_times(matchdown_call, peer_call, rounds=15),
                    ],
                )
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    groups = parser.parse_args().groups
    timed_names = set(UNTIMED_FUNCTIONS)
    headings = ["Call", "Peer", "ms, usual", "Growth, x10", *[f"/ peer, {side}²" for side in SIDES]]
    for name in groups:
        results = measure_group(GROUPS[name])
        timed_names |= {call.partition(",")[0] for call in results}
        rows = (
            [
                call,
                peer,
                1000 * times[1][0],
                times[2][0] / times[1][0],
                *[seconds / peer_seconds for seconds, peer_seconds in times],
            ]
            for call, (peer, times) in results.items()
        )
        print_table(name.capitalize(), headings, rows)
    if groups is GROUPS:
        for name in ("", ".baselines", ".adapters", ".metrics", ".targets", ".io", ".io.stores", ".plot"):
            module = import_module(f"matchdown{name}")
            missing = {name for name in module.__all__ if isfunction(getattr(module, name))} - timed_names
            assert not missing, f"{missing} are not timed"


if __name__ == "__main__":
    main()

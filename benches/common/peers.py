"""`downsample` and the plain poolings that it is measured against, as calls on one case."""

from functools import partial

import numpy as np
import tensorstore
import tinybrain

import matchdown as md
from benches.common import numpy_baselines


def make_downsample_calls(case, factor):
    """Return calls by name. tinybrain halves repeatedly in Fortran order, so `factor` is a power of two."""
    labels, background = case
    fortran_labels = labels if labels.flags.f_contiguous else labels.T
    step_factor = (2, 2, 2) if labels.ndim == 3 else (2, 2, 1)
    mip_count = factor.bit_length() - 1
    mode_view = tensorstore.downsample(tensorstore.array(fortran_labels.T), [factor] * labels.ndim, "mode")
    cropped_labels = labels[tuple(slice(n - n % factor) for n in labels.shape)]
    return {
        "downsample": lambda: md.downsample(labels, factor, background=background),
        "one thread": lambda: md.downsample(labels, factor, background=background, threads=1),
        "labels": lambda: md.downsample(labels, factor, background=background, regions="labels"),
        "labels, one thread": lambda: md.downsample(
            labels, factor, background=background, regions="labels", threads=1
        ),
        "majority": lambda: md.baselines.majority(labels, factor),
        "tinybrain": lambda: tinybrain.downsample_segmentation(
            fortran_labels, step_factor, num_mips=mip_count
        )[-1],
        "TensorStore": lambda: mode_view.read().result(),
        "NumPy majority": lambda: numpy_baselines.majority(cropped_labels, factor),
        "np.max": lambda: np.max(labels),
    }


def make_pyramid_calls(case, step_factor):
    """Return (matchdown, tinybrain) calls for four levels: dense, then sparse, on all threads and on one."""
    labels, background = case
    fortran_labels = labels if labels.flags.f_contiguous else labels.T
    levels = [tuple(f**mip for f in step_factor[: labels.ndim]) for mip in (1, 2, 3, 4)]
    matchdown_call = partial(md.pyramid, fortran_labels, levels, background=background, regions="labels")
    tinybrain_call = partial(tinybrain.downsample_segmentation, fortran_labels, step_factor, num_mips=4)
    sparse_call = partial(
        md.adapters.downsample_segmentation, fortran_labels, step_factor, sparse=True, num_mips=4
    )
    pairs = (matchdown_call, tinybrain_call), (sparse_call, partial(tinybrain_call, sparse=True))
    return [(partial(call, threads=threads), peer) for call, peer in pairs for threads in (None, 1)]

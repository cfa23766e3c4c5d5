"""The affinity head, which predicts foreground cells and whether adjacent cells have the same label."""

import math
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import targets as core
from .._messages import Argument
from .._options.schema import Background
from .._options.validation import parse_fraction, parse_int
from .._typing import Array
from ..errors import InvalidLabelsError, InvalidOptionError
from ._arguments import compute_foreground_mask, parse_probabilities, parse_target

type Offset = tuple[int, ...]


class AffinityTargets(NamedTuple):
    """The training targets of an affinity head. The channels follow `neighbours`.

    Attributes
    ----------
    foreground
        1 where a cell is not background, else 0.
    affinities
        Channels first: 1 where a valid pair has one label, else 0.
    valid
        Channels first: whether the cell and its neighbour are both foreground. Include only these
        pairs in the loss.

    Examples
    --------
    >>> import matchdown as md
    >>> [array.shape for array in md.targets.affinity_targets([[1, 1, 2], [0, 1, 2]])]
    [(2, 3), (4, 2, 3), (4, 2, 3)]
    """

    foreground: NDArray[np.float32]
    affinities: NDArray[np.float32]
    valid: NDArray[np.bool_]


def neighbours(ndim: int, *, connectivity: int | None = None) -> tuple[Offset, ...]:
    """Return the offset from a cell to its neighbour, for each channel of affinities.

    These are the neighbours that follow a cell in C order, so each pair has one channel.

    Parameters
    ----------
    ndim
        The number of axes of the map.
    connectivity
        The maximum number of non-zero entries in an offset. The default, `ndim`, gives 4 channels in 2D, as
        in the paper, and 13 in 3D. With 1, there is one channel per axis.

    Returns
    -------
    An offset for each channel, with -1, 0 or 1 for each axis.

    Raises
    ------
    InvalidLabelsError
        If `ndim` is not between 1 and 3.
    InvalidOptionError
        If `connectivity` is not between 1 and `ndim`.

    Examples
    --------
    >>> import matchdown as md
    >>> md.targets.neighbours(2)
    ((0, 1), (1, -1), (1, 0), (1, 1))
    >>> md.targets.neighbours(3, connectivity=1)
    ((0, 0, 1), (0, 1, 0), (1, 0, 0))
    """
    ndim = parse_int(ndim, "ndim")
    if not 1 <= ndim <= 3:
        raise InvalidLabelsError(
            f"a map must have 1 to 3 axes, not {ndim}: pass each map of a batch separately"
        )
    max_nonzero_axes = ndim if connectivity is None else parse_int(connectivity, "connectivity")
    if not 1 <= max_nonzero_axes <= ndim:
        raise InvalidOptionError(
            f"connectivity must be between 1 and {ndim} for {ndim}D maps, not {connectivity}",
            option="connectivity",
        )
    return _list_forward_offsets(ndim, max_nonzero_axes)


@cache
def _list_forward_offsets(ndim: int, connectivity: int) -> tuple[Offset, ...]:
    offsets = product((-1, 0, 1), repeat=ndim)
    return tuple(
        offset for offset in offsets if offset > (0,) * ndim and sum(map(abs, offset)) <= connectivity
    )


def affinity_targets(
    target: ArrayLike, *, background: Background = 0, connectivity: int | None = None
) -> AffinityTargets:
    """Return the targets of an affinity head for one coarse map.

    Parameters
    ----------
    target
        One map of instance ids, with one to three axes, from any downsampling method.
    background
        The label or labels that are not objects, or None.
    connectivity
        Selects the neighbours that have a channel: see `neighbours`.

    Returns
    -------
    The three arrays of `AffinityTargets`.

    Raises
    ------
    InvalidLabelsError
        If `target` has more than three axes, or contains non-integer values.

    References
    ----------
    Zhang, Ou and Choi (2026). What Survives Label Downsampling? Exact Region Survival for Coarse
    Segmentation Targets.

    Examples
    --------
    >>> import matchdown as md
    >>> foreground, affinities, valid = md.targets.affinity_targets([0, 7, 7, 3])
    >>> foreground
    array([0., 1., 1., 1.], dtype=float32)
    >>> affinities
    array([[0., 1., 0., 0.]], dtype=float32)
    >>> valid
    array([[False,  True,  True, False]])
    """
    cells = parse_target(target)
    offsets = neighbours(cells.ndim, connectivity=connectivity)
    foreground = compute_foreground_mask(cells, background)
    valid = _mask_foreground_pairs(foreground, offsets)
    has_same_label = np.zeros_like(valid)
    for channel, offset in zip(has_same_label, offsets, strict=True):
        cell_slices, neighbor_slices = _get_pair_slices(offset)
        np.equal(cells[cell_slices], cells[neighbor_slices], out=channel[cell_slices])
    return AffinityTargets(foreground.astype(np.float32), (has_same_label & valid).astype(np.float32), valid)


def decode_affinities(
    foreground: ArrayLike,
    affinities: ArrayLike,
    *,
    threshold: float = 0.5,
    affinity_threshold: float = 0.5,
    connectivity: int | None = None,
) -> NDArray[np.uint32]:
    """Group the foreground cells of one prediction into instances.

    Parameters
    ----------
    foreground
        The foreground probability of each cell.
    affinities
        The affinity probabilities, with shape `(n_channels, *foreground.shape)`.
    threshold
        A cell is foreground if its probability is above `threshold`.
    affinity_threshold
        Two foreground cells are connected if their affinity is above `affinity_threshold`.
    connectivity
        The value that was passed to `affinity_targets`.

    Returns
    -------
    A map of cells: 0 for background, and the instances from 1, ordered by first cell. `upsample` resizes it
    to the source's resolution.

    Raises
    ------
    InvalidLabelsError
        If the shapes are inconsistent, or a probability is outside [0, 1].

    References
    ----------
    Zhang, Ou and Choi (2026). What Survives Label Downsampling? Exact Region Survival for Coarse
    Segmentation Targets.

    Examples
    --------
    >>> import matchdown as md
    >>> md.targets.decode_affinities([0.1, 0.9, 0.8, 0.7], [[0.9, 0.9, 0.2, 0.9]])
    array([0, 1, 1, 2], dtype=uint32)
    """
    is_foreground = parse_probabilities(foreground, "foreground") > parse_fraction(threshold, "threshold")
    affinities = parse_probabilities(affinities, "affinities")
    is_linked = affinities > parse_fraction(affinity_threshold, "affinity_threshold")
    shape = is_foreground.shape
    offsets = neighbours(len(shape), connectivity=connectivity)
    expected_shape = (len(offsets), *shape)
    if is_linked.shape != expected_shape:
        raise InvalidLabelsError(
            t"affinities must have shape {expected_shape} for foreground of shape {shape} and "
            t"{Argument('connectivity', connectivity)}, not {is_linked.shape}",
            option="affinities",
        )
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    # A flat offset is negative only if an axis is too short to contain a pair. Its channel has no edges.
    flat_offsets = [abs(sum(map(int.__mul__, offset, strides, strict=True))) for offset in offsets]
    edges = is_linked & _mask_foreground_pairs(is_foreground, offsets)
    return core.label_components(is_foreground.ravel(), edges.ravel(), flat_offsets).reshape(shape)


@cache
def _get_pair_slices(offset: Offset) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Return the slices of the cells that have a neighbor at `offset`, and the slices of those neighbors."""
    slice_by_delta = {-1: slice(1, None), 0: slice(None), 1: slice(None, -1)}
    cell_slices = tuple(slice_by_delta[delta] for delta in offset)
    neighbor_slices = tuple(slice_by_delta[-delta] for delta in offset)
    return cell_slices, neighbor_slices


def _mask_foreground_pairs(foreground: Array, offsets: tuple[Offset, ...]) -> NDArray[np.bool_]:
    """Return one channel per offset, which is True where a cell and its neighbor are both foreground."""
    pair_mask = np.zeros((len(offsets), *foreground.shape), bool)
    for channel, offset in zip(pair_mask, offsets, strict=True):
        cell_slices, neighbor_slices = _get_pair_slices(offset)
        np.logical_and(foreground[cell_slices], foreground[neighbor_slices], out=channel[cell_slices])
    return pair_mask

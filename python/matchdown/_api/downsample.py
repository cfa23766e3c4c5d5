"""`downsample` and `pyramid`, which return exact targets without reports."""

from collections.abc import Sequence
from typing import Any, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.array_types import WrappedArray, parse_array_options
from .._arrays.lazy import is_lazy
from .._arrays.prepared import PreparedInput
from .._options.levels import LevelSpec, parse_level, parse_levels
from .._options.schema import OptionKeywords, Options, expand_options_in_signature
from .._typing import Array, IntOrSequence
from .solve import solve_chunked


@overload
def downsample[T: WrappedArray](
    labels: T,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    **options: Unpack[OptionKeywords],
) -> T: ...
@overload
def downsample(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    **options: Unpack[OptionKeywords],
) -> Array: ...
@expand_options_in_signature
def downsample(
    labels: Any,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    **options: Unpack[OptionKeywords],
) -> Any:
    """Downsample a label map, keeping as many of its regions as any coarse map can.

    Among the maps that do, the result agrees with the most source pixels. Equal values give the
    identical result whatever the dtype, layout, threads or CPU.

    Options by kind of data:

    - An id is an object (instances, organs, neurons): `regions="labels"`.
    - One class has many objects (lesions): the default, and `intact=True` to keep them apart.
    - 0 is a class, and 255 is void: `background=255`.
    - A stack of separate images: `axes=(-2, -1)`, or a factor such as `(8, 8)`.
    - Colours, one-hot classes or nested regions: `channel_axis`.

    Parameters
    ----------
    labels
        Integers, bools or whole floats. They must not change during the call. A Dask or Zarr array
        is read chunk by chunk, and must not change until the target is computed.
    factor
        Pixels per cell: one number, or one for each spatial axis. The target has
        `ceil(n / factor)` cells along an axis of n pixels.
    shape
        The target's length on each spatial axis, instead of `factor`.
    axes
        The one to three spatial axes, in the order of `factor` or `shape`. Every other axis holds
        independent maps. By default a `factor` or `shape` with fewer entries than there are axes means
        the last ones. Otherwise all are spatial, except an xarray's time and channel dimensions (such as
        `t`, `time`, `frame`, `c`, `channel` and `band`), and a tensor of three or more axes is rejected.
    channel_axis
        An axis whose values together form one label. The options then name a label by a tuple, or by
        one number for all channels.
    background
        The label or labels that form no regions, or None.
    ignore
        The label or labels that form no regions and do not vote, such as void or nodata. They take only
        the cells that have no other label.
    priority
        A number for each label, 0 by default. Regions of higher priority are kept first.
    large_first
        Within a priority, keep first the regions as large as a cell, then each label's largest
        piece, then the rest.
    regions
        "components" for each connected piece of a label, or "labels" for all of its pixels.
    connectivity
        The maximum number of axes along which two touching pixels may differ: 1 for faces only. By default
        pixels that meet at a corner are connected.
    min_area
        Pieces with fewer pixels are specks, which vote but are never rescued. By default a speck has at
        most 9 pixels, and at most a sixteenth both of a cell and of its label's largest piece.
    kappa
        The minimum fraction of a cell, from 0 to 1, that a label must cover to replace the majority.
    ties
        "even" gives a tied cell to the label at a corner that alternates from cell to cell, which favours
        no label. With "lowest", background loses and then the lowest value wins.
    max_changed
        The maximum fraction of the cells, from 0 to 1, that may differ from majority. To stay within it,
        the smallest regions of the last tiers are given up.
    intact
        Afterwards, change cells so that fewer objects merge or break into fragments. No fewer regions are
        kept, but fewer pixels may agree. Not for Dask or Zarr arrays.
    repair
        Afterwards, change cells so that fewer regions touch in the target that do not touch in
        the source. No fewer regions are kept, but fewer pixels may agree. Not for Dask or Zarr arrays.
    threads
        The maximum thread count. By default the cores available, capped by `OMP_NUM_THREADS`.
        Small inputs always use one.
    preserve
        The objective. "regions" keeps as many regions as any target can. "area" keeps the area of every
        region and label to within one cell, and as many regions as that allows; it ignores `large_first`,
        and rejects `kappa` and `max_changed`. "auto" is "regions", unless that would change more than 5% of
        the cells or keep less than three quarters of the foreground.

    Returns
    -------
    The target, with the dtype of `labels` and only its values. A tensor keeps its type and device, and an
    xarray has its coordinates at the cells' centres. For a Dask or Zarr array it is a lazy Dask array.

    References
    ----------
    Zhang, Ou and Choi (2026). What Survives Label Downsampling? Exact Region Survival for Coarse
    Segmentation Targets.

    Raises
    ------
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.
    InvalidLabelsError, LabelTypeError
        If the input is not an array of whole numbers, or its axes are ambiguous.
    SizeLimitError
        If the map exceeds a limit of size.

    Examples
    --------
    >>> import matchdown as md
    >>> labels = [[1, 1, 1, 1], [1, 2, 1, 1]]
    >>> md.baselines.majority(labels, 2)
    array([[1, 1]])
    >>> md.downsample(labels, 2)
    array([[2, 1]])
    """
    return _compute_targets(labels, parse_array_options(labels, options), parse_level(factor, shape))[0]


@overload
def pyramid[T: WrappedArray](
    labels: T,
    factors: Sequence[IntOrSequence] | None = None,
    *,
    shapes: Sequence[IntOrSequence] | None = None,
    **options: Unpack[OptionKeywords],
) -> list[T]: ...
@overload
def pyramid(
    labels: ArrayLike,
    factors: Sequence[IntOrSequence] | None = None,
    *,
    shapes: Sequence[IntOrSequence] | None = None,
    **options: Unpack[OptionKeywords],
) -> list[Array]: ...
@expand_options_in_signature
def pyramid(
    labels: Any,
    factors: Sequence[IntOrSequence] | None = None,
    *,
    shapes: Sequence[IntOrSequence] | None = None,
    **options: Unpack[OptionKeywords],
) -> list[Any]:
    """Return `downsample` of the source at each of `factors` or `shapes`, reading it once.

    Parameters
    ----------
    labels, **options
        As for `downsample`.
    factors, shapes
        A `factor`, or else a `shape`, for each level. Each must be coarser than the one before.

    Returns
    -------
    The levels, without the source.

    Raises
    ------
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.
    InvalidLabelsError, LabelTypeError
        If the input is not an array of whole numbers, or its axes are ambiguous.
    SizeLimitError
        If the map exceeds a limit of size.

    Examples
    --------
    >>> import matchdown as md
    >>> md.pyramid([1, 1, 1, 2, 1, 1, 1, 1], [2, 4], regions="labels")
    [array([1, 2, 1, 1]), array([2, 1])]
    """
    return _compute_targets(labels, parse_array_options(labels, options), parse_levels(factors, shapes))


def _compute_targets(labels: Any, options: Options, level_spec: LevelSpec) -> list[Any]:
    if type(labels) is not np.ndarray and is_lazy(labels):
        return [report.target for report in solve_chunked(labels, options, level_spec)]
    return PreparedInput(labels, options, level_spec).compute_targets()

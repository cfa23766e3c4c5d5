"""Label maps under a transform in index space."""

from typing import Any, NamedTuple, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import rioxarray
from .._arrays.array_types import (
    WrappedArray,
    apply_array_defaults,
    convert_tensor_to_numpy,
    get_axis_metadata,
    is_tensor,
    is_xarray,
    wrap_like,
)
from .._arrays.axis_inference import infer_spatial_axes
from .._arrays.labels import as_labels
from .._options.levels import LevelSpec
from .._options.schema import OptionKeywords, Options, expand_options_in_signature
from .._options.validation import parse_int_tuple
from .._typing import Array, IntOrSequence, Shape
from ..errors import InvalidLabelsError, InvalidOptionError, OptionTypeError
from ._arrays import TargetGrid, compute_target, solve_target
from ._report import ResampleReport
from ._samples import is_field


class _WarpArguments(NamedTuple):
    """The parsed arguments of one call, reordered so that the spatial axes ascend."""

    labels: Array
    grid: TargetGrid
    axes: Shape


@overload
def warp[T: WrappedArray](
    labels: T,
    transform: ArrayLike,
    shape: IntOrSequence | None = None,
    *,
    fill: IntOrSequence | None = None,
    **options: Unpack[OptionKeywords],
) -> T: ...
@overload
def warp(
    labels: ArrayLike,
    transform: ArrayLike,
    shape: IntOrSequence | None = None,
    *,
    fill: IntOrSequence | None = None,
    **options: Unpack[OptionKeywords],
) -> Array: ...
@expand_options_in_signature
def warp(
    labels: Any,
    transform: ArrayLike,
    shape: IntOrSequence | None = None,
    *,
    fill: IntOrSequence | None = None,
    **options: Unpack[OptionKeywords],
) -> Any:
    """Apply a spatial transform to a label map, keeping as many of its regions as the target's grid can.

    Parameters
    ----------
    labels
        Integers, bools or whole floats, in memory.
    transform
        The mapping from target indices to source indices, with pixel centers at integers. It is either a
        homogeneous matrix, as in `scipy.ndimage.affine_transform`, whose last row may be omitted in 2D and
        3D, or the source coordinates of each cell, of shape `(ndim, *shape)` as in `map_coordinates`. A cell
        with a NaN coordinate is outside the source. Without `axes`, the last `ndim` axes are transformed.
    shape
        The target's length on each spatial axis. The default is that of the coordinates, or the source's.
    fill
        The label of cells outside the source. The default is the first of `background` or `ignore`, or
        else 0.
    **options
        Those of `downsample`.

    Returns
    -------
    The target, with the type and dtype of `labels`.

    Raises
    ------
    InvalidOptionError
        If `transform` is neither an invertible affine matrix nor coordinates for the spatial axes, or the
        dtype of `labels` cannot represent `fill`.
    SizeLimitError
        If the cells need too many samples, as they do for coordinates that are not continuous.

    Examples
    --------
    >>> import matchdown as md
    >>> md.warp([1, 1, 1, 1, 2], [[2.5, 0.75], [0, 1]], 3, fill=9)
    array([1, 2, 9])
    >>> md.warp([1, 1, 1, 1, 2, 1], [[5, 2.5, 0]])
    array([2, 1, 1])
    """
    options = apply_array_defaults(labels, options)
    arguments = _parse_arguments(labels, transform, shape, fill, Options(**options))
    options["axes"] = arguments.axes
    target = compute_target(arguments.labels, arguments.grid, options)
    return _wrap_target(labels, target, arguments)


@expand_options_in_signature
def solve_warp(
    labels: Any,
    transform: ArrayLike,
    shape: IntOrSequence | None = None,
    *,
    fill: IntOrSequence | None = None,
    **options: Unpack[OptionKeywords],
) -> ResampleReport:
    """Return the target of `warp`, with a report of what it keeps and why the rest is lost.

    Parameters
    ----------
    labels
        The source, as in `warp`.
    transform
        The mapping from target indices to source indices, as in `warp`.
    shape
        The target's length on each spatial axis, as in `warp`.
    fill
        The label of cells outside the source, as in `warp`.
    **options
        Those of `downsample`.

    Returns
    -------
    The report, whose `image` is the result. Regions outside the field of view are listed apart.

    Raises
    ------
    InvalidOptionError
        As in `warp`.

    Examples
    --------
    >>> import matchdown as md
    >>> report = md.solve_warp([1, 1, 2, 0, 0, 3], [[2, 0.5], [0, 1]], 2)
    >>> report.image, report.n_lost, report.n_outside
    (array([1, 2]), 0, 1)
    """
    options = apply_array_defaults(labels, options)
    arguments = _parse_arguments(labels, transform, shape, fill, Options(**options))
    options["axes"] = arguments.axes
    target, data = solve_target(arguments.labels, arguments.grid, options)
    # The report makes `target` read-only, so `image` is a writable copy.
    return ResampleReport(target, data, _wrap_target(labels, target.copy("K"), arguments))


def _parse_arguments(
    labels: Any,
    transform: ArrayLike,
    shape: IntOrSequence | None,
    fill: IntOrSequence | None,
    options: Options,
) -> _WarpArguments:
    axis_metadata = get_axis_metadata(labels)
    array = as_labels(labels)
    index_transform = _convert_to_numbers(transform)
    lengths = None if shape is None else parse_int_tuple(shape, "shape", 1)
    if is_field(index_transform):
        ndim = len(index_transform)
        if lengths not in (None, index_transform.shape[1:]) or not index_transform.size:
            raise InvalidOptionError(
                f"the coordinates of transform must have cells and fit shape={lengths}, "
                f"but have the shape {index_transform.shape}",
                option="transform",
            )
        lengths = index_transform.shape[1:]
    else:
        index_transform = parse_matrix(index_transform)
        ndim = len(index_transform) - 1
    if lengths is not None and len(lengths) != ndim:
        message = f"shape must have an entry for each of the {ndim} axes of transform, not {lengths}"
        raise InvalidOptionError(message, option="shape")

    # A length of 0 differs from every channel count, so a 3D transform declares a volume.
    level_spec = LevelSpec("shape", ((0,) * ndim,))
    if axis_metadata == "tensor" and array.ndim == ndim:
        axis_metadata = None
    axes = infer_spatial_axes(
        array.shape, array.dtype, axis_metadata, options.axes, options.channel_axis, level_spec
    ) or tuple(range(array.ndim))
    if len(axes) != ndim:
        message = f"transform is {ndim}D, but labels of shape {array.shape} have the spatial axes {axes}"
        raise InvalidOptionError(message, option="transform")
    source_shape = tuple([array.shape[axis] for axis in axes])
    if 0 in source_shape:
        raise InvalidLabelsError(f"labels must have pixels along each spatial axis, not {source_shape}")

    order = sorted(range(ndim), key=axes.__getitem__)
    target_shape = tuple([(lengths or source_shape)[index] for index in order])
    if order != sorted(order):
        if is_field(index_transform):
            index_transform = index_transform[order].transpose(0, *np.add(order, 1))
        else:
            index_transform = index_transform[np.ix_([*order, ndim], [*order, ndim])]
    return _WarpArguments(array, TargetGrid(index_transform, target_shape, fill), tuple(sorted(axes)))


def _convert_to_numbers(transform: ArrayLike) -> Array:
    message = f"transform must be an array of numbers, not a {type(transform).__name__}"
    try:
        array = convert_tensor_to_numpy(transform) if is_tensor(transform) else np.asarray(transform)
    except ValueError as error:
        raise OptionTypeError(f"{message} with entries of different shapes", option="transform") from error
    if array.dtype.kind not in "iuf" or not array.ndim:
        raise OptionTypeError(f"{message} of dtype {array.dtype} and shape {array.shape}", option="transform")
    # `np.asarray` drops the mask. A masked coordinate is missing, as NaN is.
    return np.where(np.ma.getmaskarray(transform), np.nan, array) if np.ma.is_masked(transform) else array


def parse_matrix(transform: ArrayLike) -> Array:
    """Return `transform` as a square homogeneous matrix of float64."""
    matrix = _convert_to_numbers(transform)
    ndim = matrix.shape[-1] - 1 if matrix.ndim == 2 else 0
    if not 1 <= ndim <= 3 or len(matrix) not in (ndim, ndim + 1):
        raise InvalidOptionError(
            "transform must be a homogeneous matrix for 1 to 3 axes, or in warp coordinates of shape "
            f"(ndim, *shape), not of shape {matrix.shape}",
            option="transform",
        )
    square = np.eye(ndim + 1)
    square[: len(matrix)] = matrix
    is_affine = np.abs(square[-1] - np.eye(ndim + 1)[-1]).max() < 1e-9
    if not (np.isfinite(square).all() and is_affine and np.linalg.det(square[:-1, :-1])):
        message = (
            f"transform must be finite and invertible, with the last row 0, ..., 0, 1, not {matrix.tolist()}"
        )
        raise InvalidOptionError(message, option="transform")
    return square


def _wrap_target(labels: Any, target: Array, arguments: _WarpArguments) -> Any:
    """Return `target` as the array type of `labels`. Coordinates are kept only if the axes stay aligned.

    A raster keeps its CRS and nodata, and under a matrix gets the geotransform of the target's grid.
    """
    if not is_xarray(labels):
        return wrap_like(labels, target, {})
    matrix = arguments.grid.index_transform
    dimensions = [labels.dims[axis] for axis in arguments.axes]
    grid_mapping = rioxarray.find_grid_mapping(labels)
    if not is_field(matrix) and np.count_nonzero(matrix[:-1, :-1]) == np.count_nonzero(
        matrix.diagonal()[:-1]
    ):
        positions = {
            axis: matrix[index, -1] + matrix[index, index] * np.arange(target.shape[axis])
            for index, axis in enumerate(arguments.axes)
        }
        result = wrap_like(labels, target, positions)
        if grid_mapping and set(dimensions) != set(rioxarray.get_map_dimensions(labels)):
            return result
    else:
        stale_names = [name for name, coord in labels.coords.items() if set(coord.dims) & set(dimensions)]
        result = wrap_like(labels.drop_vars(stale_names), target, {})
    if grid_mapping is None:
        return result
    geotransform = None if is_field(matrix) else rioxarray.compose_geotransform(labels, dimensions, matrix)
    if geotransform is None:
        result = result.drop_vars(rioxarray.get_map_dimensions(labels), errors="ignore")
    return rioxarray.set_geotransform(result, grid_mapping, geotransform)

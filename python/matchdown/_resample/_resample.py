"""Images on another grid in physical space."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from .._arrays.labels import as_labels
from .._messages import Argument
from .._options.schema import OptionKeywords, expand_options_in_signature
from .._spatial.crs import CrsMapping
from .._spatial.metadata import SpatialMetadata
from .._spatial.units import parse_length
from .._typing import Array, Shape
from ..errors import InvalidLabelsError, InvalidOptionError, OptionTypeError
from ._arrays import TargetGrid, compute_target, solve_target
from ._images import ImageAdapter, adapt_image
from ._report import ResampleReport
from ._samples import make_grid_from_spacing
from ._transforms import compute_coordinates, convert_to_ras_matrix

type Spacing = float | str | Sequence[float | str] | Array


@expand_options_in_signature
def resample[Image](
    image: Image,
    *,
    spacing: Spacing | None = None,
    like: Any = None,
    transform: Any = None,
    **options: Unpack[OptionKeywords],
) -> Image:
    """Bring a label image onto another grid, keeping as many of its regions as that grid can.

    The grid may have any origin, field of view, orientation or rotation, and be finer on some axes and
    coarser on others. Where it is a whole factor of the source, the result is that of `downsample`. Where
    it only enlarges, the result is nearest-neighbour sampling's, with any region that this misses put back.

    Parameters
    ----------
    image
        A nibabel or SimpleITK image, a MONAI `MetaTensor` or a `matchdown.io.LabelFile`. Axes that are not
        spatial hold independent maps, unless one is the `channel_axis`.
    spacing
        Millimetres between cells: one number, or one for each spatial axis, in the order in which the image
        lists its own. A string such as "250m" or "2um" names its unit. The new grid starts at the same
        corner, and covers the whole image.
    like
        An image of any of those types, whose grid to use instead of `spacing`. Its values are not read.
        Cells outside `image` get the first label of `background` or `ignore`, or else 0. A raster
        in another coordinate reference system is reprojected.
    transform
        The mapping from the new grid's physical points to those of `image`, as in ITK: a SimpleITK transform
        of any kind, or a 4x4 matrix in RAS millimeters. Without `spacing` or `like`, the grid is the image's.
    **options
        Those of `downsample`, except `axes`. A `LabelFile`'s `nodata` is added to `ignore`, and such a file
        has no `background` unless one is given.

    Returns
    -------
    An image of the same type and dtype, with the new grid's position in space.

    Raises
    ------
    InvalidLabelsError
        If the new grid does not overlap `image`, or an image has no valid geometry.
    InvalidOptionError
        If both `spacing` and `like` are given, or `spacing` or `transform` does not fit `image`.

    Examples
    --------
    >>> import nibabel, numpy as np
    >>> import matchdown as md
    >>> image = nibabel.Nifti1Image(np.uint8([1, 1, 1, 1, 2]).reshape(5, 1, 1), np.eye(4))
    >>> target = md.resample(image, spacing=(2.5, 1, 1))
    >>> target.get_fdata().ravel(), target.affine[0]
    (array([1., 2.]), array([2.5 , 0.  , 0.  , 0.75]))
    """
    source = adapt_image(image, "image")
    grid, spatial = _make_target_grid(source, spacing, like, transform)
    labels = as_labels(source.get_array(), "image")
    target = compute_target(labels, grid, _resolve_options(source, options))
    result: Image = source.copy_coordinates(like, source.wrap_target(target, spatial))
    return result


@expand_options_in_signature
def solve_resample(
    image: Any,
    *,
    spacing: Spacing | None = None,
    like: Any = None,
    transform: Any = None,
    **options: Unpack[OptionKeywords],
) -> ResampleReport:
    """Return the image of `resample`, with a report of what it keeps and why the rest is lost.

    Parameters
    ----------
    image
        The source, as in `resample`.
    spacing
        The distance between cells, as in `resample`.
    like
        An image on the new grid, as in `resample`.
    transform
        The mapping from the new grid's physical points to those of `image`, as in `resample`.
    **options
        Those of `resample`.

    Returns
    -------
    The report, whose `image` is the result. Regions outside the new field of view are listed apart.

    Raises
    ------
    InvalidLabelsError, InvalidOptionError
        As in `resample`.

    Examples
    --------
    >>> import nibabel, numpy as np
    >>> import matchdown as md
    >>> image = nibabel.Nifti1Image(np.uint8([1, 1, 1, 3, 2]).reshape(5, 1, 1), np.eye(4))
    >>> report = md.solve_resample(image, spacing=(2.5, 1, 1))
    >>> report.n_lost, report.lower_bound, report.image.shape
    (1, 1, (2, 1, 1))
    """
    source = adapt_image(image, "image")
    grid, spatial = _make_target_grid(source, spacing, like, transform)
    labels = as_labels(source.get_array(), "image")
    target, data = solve_target(labels, grid, _resolve_options(source, options))
    # The report makes `target` read-only, so the image gets a writable copy.
    result = source.wrap_target(target.copy("K"), spatial)
    return ResampleReport(target, data, source.copy_coordinates(like, result))


def sample_nearest(
    image: Any,
    *,
    spacing: Spacing | None = None,
    like: Any = None,
    transform: Any = None,
    **options: Unpack[OptionKeywords],
) -> Array:
    """Return nearest-neighbor sampling's counterpart of the `target` of `solve_resample`."""
    source = adapt_image(image, "image")
    grid, _ = _make_target_grid(source, spacing, like, transform)
    labels = as_labels(source.get_array(), "image")
    return compute_target(labels, grid, _resolve_options(source, options), nearest=True)


def _resolve_options(source: ImageAdapter, options: OptionKeywords) -> OptionKeywords:
    axes = source.spatial.spatial_axes
    if options.get("axes") is not None:
        message = t"{Argument('axes')} cannot be given, as the image says which are spatial: {axes}"
        raise InvalidOptionError(message, option="axes")
    return source.apply_defaults(options) | {"axes": axes}


def _make_target_grid(
    source: ImageAdapter, spacing: Spacing | None, like: Any, transform: Any
) -> tuple[TargetGrid, SpatialMetadata]:
    if (spacing is None) == (like is None) and (like is not None or transform is None):
        message = f"pass one of spacing and like, not {'neither' if like is None else 'both'}"
        raise InvalidOptionError(message, option="spacing")
    ndim = len(source.spatial_shape)
    affine = source.affine.copy()
    used_columns = [*range(ndim), 3]  # one for each spatial axis, and the origin
    source_columns = affine[:, used_columns]
    if like is None:
        source_spacing = np.linalg.norm(affine[:3, :ndim], axis=0)
        scales = np.ones(ndim) if spacing is None else _parse_spacing(spacing, source) / source_spacing
        index_transform, shape = make_grid_from_spacing(source.spatial_shape, scales)
        affine[:, used_columns] = target_columns = source_columns @ index_transform
        spatial = source.spatial.with_affine(affine)
        if transform is None:
            return TargetGrid(index_transform, shape), spatial
        if not source.spatial.has_position:
            raise InvalidLabelsError(
                t"image has no position in space, so {Argument('transform')} cannot be applied to it",
                option="transform",
            )
        crs_mapping = None
    else:
        reference = adapt_image(like, "like")
        shape, target_columns = _get_reference_grid(source, reference)
        affine[:, used_columns] = target_columns
        spatial = source.spatial.with_affine(affine).with_crs_of(reference.spatial)
        crs_mapping = reference.spatial.find_crs_mapping(source.spatial)
        crs = source.spatial.map_crs
        if crs_mapping is None and transform is None and crs and spatial.map_crs and ndim == 2:
            shifts = crs.find_longitude_shifts(target_columns, shape, source_columns, source.spatial_shape)
            if len(shifts) > 1:
                crs_mapping = CrsMapping(crs, crs)
            elif shifts:
                target_columns[0, -1] += shifts[0]

    if crs_mapping is None:
        index_transform = _map_to_source(target_columns, shape, source_columns, transform)
    elif transform is None:
        index_transform = crs_mapping.map_grid(target_columns, shape, source_columns)
    else:
        raise InvalidOptionError(
            t"{Argument('transform')} cannot be combined with a {Argument('like')} in another CRS",
            option="transform",
        )
    overlap_option = "like" if transform is None else "transform"
    return TargetGrid(index_transform, shape, overlap_option=overlap_option), spatial


def _map_to_source(target_columns: Array, shape: Shape, source_columns: Array, transform: Any) -> Array:
    """Return the matrix, or for a nonlinear `transform` the coordinates, from target to source indices."""
    if transform is not None:
        if (matrix := convert_to_ras_matrix(transform, len(shape))) is None:
            return compute_coordinates(transform, target_columns, shape, source_columns)
        target_columns = matrix @ target_columns
    return _compute_index_transform(source_columns, target_columns, transform is not None)


def _compute_index_transform(source_columns: Array, target_columns: Array, has_transform: bool) -> Array:
    """Return the matrix from target to source indices, given each affine's spatial columns and origin."""
    ndim = source_columns.shape[1] - 1
    world_to_source = np.linalg.pinv(source_columns[:3, :-1])
    index_transform = np.eye(ndim + 1)
    index_transform[:-1] = world_to_source @ target_columns[:3]
    index_transform[:-1, -1] -= world_to_source @ source_columns[:3, -1]
    out_of_plane_error = np.abs(source_columns @ index_transform - target_columns)[:, :-1].max()
    if out_of_plane_error > 1e-4 * np.abs(target_columns[:, :-1]).max():
        if has_transform:
            raise InvalidOptionError(
                t"image is {ndim}D, but {Argument('transform')} tilts the target's grid out of its plane",
                option="transform",
            )
        message = f"like and image are {ndim}D, so their axes must lie in parallel planes"
        raise InvalidLabelsError(message, option="like")
    return index_transform


def _parse_spacing(spacing: Any, source: ImageAdapter) -> Array:
    ndim = len(source.spatial_shape)
    if isinstance(spacing, str):
        spacing = parse_length(spacing, source.spatial)
    elif isinstance(spacing, list | tuple):
        spacing = [
            parse_length(entry, source.spatial) if isinstance(entry, str) else entry for entry in spacing
        ]
    lengths = np.asarray(spacing)
    if lengths.dtype.kind not in "iuf":
        raise OptionTypeError(f"spacing must be a number or several, not {spacing!r}", option="spacing")
    if lengths.shape not in ((), (ndim,)) or not (np.isfinite(lengths) & (lengths > 0)).all():
        message = f"spacing must be a positive number, or one for each of {ndim} axes, not {spacing}"
        raise InvalidOptionError(message, option="spacing")
    return lengths


def _get_reference_grid(source: ImageAdapter, like: ImageAdapter) -> tuple[Shape, Array]:
    """Return the shape of `like`, and its affine's spatial columns and origin, in the source's axis order."""
    shape = like.spatial_shape
    if len(shape) != len(source.spatial_shape):
        message = f"like must have as many spatial axes as image, not {shape} for {source.spatial_shape}"
        raise InvalidLabelsError(message, option="like")
    if not (source.spatial.has_position and like.spatial.has_position):
        name = "like" if source.spatial.has_position else "image"
        raise InvalidLabelsError(
            t"{name} gives the size of its pixels but no position in space, "
            t"so the two grids cannot be compared: pass {Argument('spacing')} instead",
            option=name,
        )
    order = list(range(len(shape)))
    if _is_x_last(like.spatial) != _is_x_last(source.spatial):
        order.reverse()
    return tuple([shape[axis] for axis in order]), like.affine[:, [*order, 3]]


def _is_x_last(spatial: SpatialMetadata) -> bool:
    return spatial.names[spatial.spatial_axes[-1]] == "X"

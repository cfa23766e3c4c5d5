"""Reads OME-Zarr metadata, and finds images in a hierarchy."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ....._spatial.metadata import Axis, SpatialMetadata
from .....errors import InvalidFileError
from ..._image import MultiscaleImage, StoredLevel
from ..._storage.store_path import Json, StorePath
from .. import FORMATS
from ..zarr_common.ancestors import cache_by_ancestor, read_ancestor
from ..zarr_common.arrays import open_zarr_reader
from ..zarr_common.nodes import read_optional_node, read_zarr_node
from .coordinates import compose_transforms, get_axes, parse_shared_transform

# For each Zarr format. The first is the one for new images. SpatialData appends "-dev-spatialdata".
VERSIONS = {2: ("0.4",), 3: ("0.5", "0.6")}


def is_ome_zarr(image: MultiscaleImage) -> bool:
    return image.format == FORMATS["OME-Zarr"]


def get_ome_attributes(attributes: Json, zarr_format: int | None) -> Json:
    return attributes if zarr_format == 2 else attributes.get("ome", {})


def with_ome_attributes(
    attributes: Json, zarr_format: int, changes: Json, version: str = VERSIONS[3][0]
) -> Json:
    if zarr_format == 2:
        return attributes | changes
    return attributes | {"ome": {"version": version} | attributes.get("ome", {}) | changes}


def read_ome(directory: StorePath) -> Json:
    """Return the OME attributes in a directory, which has none unless it is a Zarr node."""
    return _get_ome(read_zarr_node(directory))


def get_multiscale(image: MultiscaleImage) -> Json:
    multiscale: Json = get_ome_attributes(image.metadata, image.zarr_format)["multiscales"][0]
    return multiscale


def get_level_paths(ome: Json) -> list[str]:
    return [level["path"] for multiscale in ome.get("multiscales", ()) for level in multiscale["datasets"]]


def _get_ome(node: Json | None) -> Json:
    return get_ome_attributes(node["attributes"], node["zarr_format"]) if node else {}


def read_image(directory: StorePath) -> MultiscaleImage:
    node = read_zarr_node(directory) or {}
    try:
        return _parse_image(directory, node["zarr_format"], node["attributes"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        reason = f"its metadata lacks {error}" if isinstance(error, KeyError) else error
        raise InvalidFileError(
            t"{directory} is not an OME-Zarr image of version 0.4 to 0.6: {reason}", path=directory
        ) from error


def _parse_image(directory: StorePath, zarr_format: int, attributes: Json) -> MultiscaleImage:
    ome = get_ome_attributes(attributes, zarr_format)
    if "multiscales" not in ome:
        array = _find_child_array(directory)
        raise ValueError("it has no multiscales" + (f", so pass an array, such as {array}" if array else ""))
    multiscale = ome["multiscales"][0]
    supported_versions = VERSIONS[zarr_format]
    version = ome.get("version", multiscale.get("version", supported_versions[0]))
    if not version.startswith(supported_versions):
        raise ValueError(f"its version is {version}")
    axes = list(map(Axis.from_json, get_axes(multiscale)))
    levels = [_parse_level(directory, dataset, axes) for dataset in multiscale["datasets"]]
    is_label_image = "image-label" in ome or any(
        group.name == "labels" for group in _iter_parent_groups(directory)
    )
    if not levels or len(levels[0].spatial.spatial_axes) not in (2, 3):
        raise ValueError("it needs a level, and 2 or 3 axes of type space")
    shared_transform = parse_shared_transform(multiscale)
    return MultiscaleImage(
        levels, directory, FORMATS["OME-Zarr"], attributes, zarr_format, is_label_image, shared_transform
    )


read_parent_image = cache_by_ancestor(read_image)


def iter_label_images(directory: StorePath) -> Iterator[StorePath]:
    """Yield the label images that a group contains: an image, a well, a plate, a series, or SpatialData."""
    ome = read_ome(directory)
    labels_ome = _get_ome(read_optional_node(directory / "labels"))
    for group, names in ((directory, ome), (directory / "labels", labels_ome)):
        yield from (group.join_descendant(name) for name in names.get("labels", ()))
    members = [*ome.get("plate", {}).get("wells", ()), *ome.get("well", {}).get("images", ())]
    paths = [member["path"] for member in members]
    if "bioformats2raw.layout" in ome and not paths:
        paths = _get_ome(read_optional_node(directory / "OME")).get("series", [])
        # Without a list, the images are numbered from 0.
        if not paths:
            while _get_ome(read_optional_node(directory / str(len(paths)))):
                paths.append(str(len(paths)))
    for path in paths:
        yield from iter_label_images(directory.join_descendant(path))


def find_image_of_level(array: StorePath) -> StorePath | None:
    """Return the image of which an array is a level. ngff-zarr puts each level in a group of its own."""
    for depth, image in enumerate(array.parents[:2]):
        multiscales = _get_ome(read_ancestor(image)).get("multiscales", ())
        paths = [level.get("path") for multiscale in multiscales for level in multiscale.get("datasets", ())]
        if (multiscales and not depth) or image.get_relative_path(array) in paths:
            return image
    return None


def find_parent_image(directory: StorePath) -> StorePath | None:
    """Return the image whose `labels` group contains `directory`, at any depth."""
    candidates = (group.parents[0] for group in directory.parents if group.name == "labels")
    return next((image for image in candidates if "multiscales" in _get_ome(read_ancestor(image))), None)


def _iter_parent_groups(directory: StorePath) -> Iterator[StorePath]:
    for group in directory.parents:
        if read_ancestor(group) is None:
            return
        yield group


def _find_child_array(directory: StorePath) -> Path | None:
    children = sorted(directory.local.iterdir()) if directory.local else []
    arrays = (
        path for path in children if (read_zarr_node(directory / path.name) or {}).get("node_type") == "array"
    )
    return next(arrays, None)


def _parse_level(directory: StorePath, dataset: Json, axes: list[Axis]) -> StoredLevel:
    path = dataset["path"]
    node = read_zarr_node(directory.join_descendant(path))
    if node is None:
        raise ValueError(f"its level {path!r} does not exist")
    try:
        transform = compose_transforms(dataset["coordinateTransformations"], len(axes))
    except ValueError as error:
        raise ValueError(f"its level {path!r} has {error}") from None
    if len(node["shape"]) != len(axes):
        raise ValueError(f"the shape of level {path!r} does not match its {len(axes)} axes")
    spatial = SpatialMetadata.from_scale_and_translation(axes, *transform)
    open_reader = partial(open_zarr_reader, directory / path, node["zarr_format"])
    return StoredLevel(path, tuple(node["shape"]), spatial, open_reader)

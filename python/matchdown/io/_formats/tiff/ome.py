"""The OME-XML of a TIFF, represented as the metadata dictionary that tifffile takes.

A plane's position is interpreted as the center of its first pixel.
"""

import hashlib
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffFile

from ...._spatial.units import find_millimeters_per_unit
from ...._typing import Array
from ....errors import InvalidFileError
from ..._file import LabelFile
from ..._read_options import resolve_sidecar_path

DEFAULT_UNIT = "\u00b5m"


class FileSet(NamedTuple):
    """The files that hold one image."""

    files: list[Path]
    companion: Path | None = None  # the file with the XML, if the TIFF only refers to it
    xml: str | None = None  # the XML of this image alone, if that differs from the TIFF's


def find_file_set(xml: str, path: Path) -> FileSet:
    """Return the set that a TIFF with this XML belongs to."""
    root = ElementTree.fromstring(xml)
    companion = None
    file_uuid = root.get("UUID")
    if (pointer := root.find("{*}BinaryOnly")) is not None:
        companion = resolve_sidecar_path(path, pointer.attrib["MetadataFile"])
        root = ElementTree.fromstring(_read_xml(companion))

    def is_this_file(link: ElementTree.Element) -> bool:
        # A file that was renamed still has its UUID.
        return link.text == file_uuid or link.get("FileName", path.name) == path.name

    # A plate's XML lists the images of all its files.
    images = {image: image.findall(".//{*}TiffData/{*}UUID") for image in root.findall("{*}Image")}
    other_images = [image for image, links in images.items() if links and not any(map(is_this_file, links))]
    if len(other_images) == len(images):
        if companion:
            raise InvalidFileError(f"is not among the files that {companion.name} lists")
        other_images = []
    names = [
        path.name if is_this_file(link) else link.attrib["FileName"]
        for image, links in images.items()
        if image not in other_images
        for link in links
    ]
    files = [
        path if name == path.name else resolve_sidecar_path(path, name) for name in dict.fromkeys(names)
    ] or [path]
    if not (companion or other_images):
        return FileSet(files)
    for image in other_images:
        root.remove(image)
    if file_uuid:
        root.set("UUID", file_uuid)
    return FileSet(files, companion, ElementTree.tostring(root, "unicode"))


def _read_xml(path: Path) -> str | bytes:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return path.read_bytes()
    with TiffFile(path) as tiff:
        return tiff.ome_metadata or ""


def parse_metadata(xml: str) -> dict[str, Any]:
    """Return the name, sizes, channels and planes of the first image."""
    image = next(ElementTree.fromstring(xml).iterfind("{*}Image"))
    pixels = next(image.iterfind("{*}Pixels"))
    prefixes = ("PhysicalSize", "TimeIncrement")
    metadata: dict[str, Any] = {key: value for key, value in pixels.items() if key.startswith(prefixes)}
    metadata["Name"] = image.get("Name", "")
    metadata["Channel"] = [
        _remove_keys(channel.attrib, "ID", "SamplesPerPixel") for channel in pixels.iterfind("{*}Channel")
    ]
    metadata["Plane"] = {
        tuple([int(plane.get(f"The{name}", 0)) for name in "TCZ"]): _remove_keys(
            plane.attrib, "TheT", "TheC", "TheZ"
        )
        for plane in pixels.iterfind("{*}Plane")
    }
    return metadata


def get_spacing(metadata: Mapping[str, Any]) -> dict[str, float]:
    """Return the millimeters between pixels along those of X, Y and Z that have a size."""
    units = {name: metadata.get(f"PhysicalSize{name}Unit", DEFAULT_UNIT) for name in "XYZ"}
    return {
        name: float(metadata[f"PhysicalSize{name}"]) * millimeters
        for name, unit in units.items()
        if f"PhysicalSize{name}" in metadata and (millimeters := find_millimeters_per_unit(unit))
    }


def get_origin(metadata: Mapping[str, Any]) -> dict[str, float]:
    """Return the first plane's position in millimeters along those of X, Y and Z that have a position."""
    plane = metadata["Plane"].get((0, 0, 0), {})
    return {
        name: float(plane[f"Position{name}"]) * unit
        for name, unit in _get_position_units(plane, metadata).items()
    }


def scale_metadata(source: Mapping[str, Any], file: LabelFile) -> dict[str, Any]:
    """Return the source's metadata on the grid of a target. A plane inherits from its first source plane."""
    scale = dict.fromkeys("TCZYX", 1.0) | dict(zip(file.axis_names, file.scale, strict=True))
    offset = dict(zip("XYZ", file._geometry.grid_transform[:3, 3].tolist(), strict=True))
    lengths = get_spacing(source)
    metadata = _copy_without_planes(source, scale["C"] == 1)
    for name in "XYZ":
        if (key := f"PhysicalSize{name}") in source:
            metadata[key] = float(source[key]) * scale[name]

    def make_plane(index: Mapping[str, int]) -> dict[str, Any]:
        start = {name: index.get(name, 0) * scale[name] for name in "TCZ"}
        plane = dict(source["Plane"].get(tuple(map(int, start.values())), {}))
        for name, unit in _get_position_units(plane, source).items():
            shift = (start.get(name, 0) % 1 + offset[name]) * lengths.get(name, 0)
            plane[f"Position{name}"] = float(plane[f"Position{name}"]) + shift / unit
        return plane

    return metadata | ({"Plane": list(map(make_plane, _list_plane_indices(file)))} if source["Plane"] else {})


def set_calibration(
    source: Mapping[str, Any], file: LabelFile, lengths: Mapping[str, float], origin: Mapping[str, float]
) -> dict[str, Any]:
    """Return the source's metadata with other sizes and another origin, both in millimeters."""
    metadata = {
        key: value for key, value in _copy_without_planes(source, True).items() if "PhysicalSize" not in key
    }
    metadata |= {
        f"PhysicalSize{name}": 1e3 * length
        for name, length in lengths.items()
        if name in file._spatial.letters
    }

    def make_plane(index: Mapping[str, int]) -> dict[str, Any]:
        positions = {
            f"Position{name}": 1e3 * (start + index.get(name, 0) * lengths[name])
            for name, start in origin.items()
        }
        return positions | {f"{key}Unit": DEFAULT_UNIT for key in positions}

    return metadata | ({"Plane": list(map(make_plane, _list_plane_indices(file)))} if origin else {})


def add_uuid(metadata: Mapping[str, Any], pixels: Array) -> dict[str, Any]:
    """Add a UUID derived from the content. tifffile's is time-based, so equal targets would differ."""
    digest = hashlib.sha256(repr(metadata).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return {**metadata, "UUID": str(uuid.UUID(bytes=digest.digest()[:16], version=4))}


def _copy_without_planes(source: Mapping[str, Any], keeps_channels: bool) -> dict[str, Any]:
    return _remove_keys(source, "Plane", *() if keeps_channels and source.get("Channel") else ("Channel",))


def _list_plane_indices(file: LabelFile) -> list[dict[str, int]]:
    """Return the index of each plane along the axes that are stacked, by their names."""
    stacked = [
        (name, length)
        for name, length in zip(file.axis_names, file.labels.shape, strict=True)
        if name not in "YXS"
    ]
    names = [name for name, _ in stacked]
    return [dict(zip(names, index, strict=True)) for index in np.ndindex(*[length for _, length in stacked])]


def _get_position_units(plane: Mapping[str, Any], metadata: Mapping[str, Any]) -> dict[str, float]:
    """Return the millimeters in the unit of each position that a plane has."""
    units = {
        name: plane.get(f"Position{name}Unit", metadata.get(f"PhysicalSize{name}Unit", DEFAULT_UNIT))
        for name in "XYZ"
        if f"Position{name}" in plane
    }
    return {name: length for name, unit in units.items() if (length := find_millimeters_per_unit(unit))}


def _remove_keys(mapping: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}

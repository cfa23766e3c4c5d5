"""A TIFF's metadata, and its conversion to another grid.

ImageJ's origin is the position of the world's origin in pixels: from the first pixel's corner along X and
Y, and from the first slice's center along Z. A TIFF that gives no origin has one of 0.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT, TiffFile

from ...._spatial.affine import LPS, get_spacing, make_affine
from ...._spatial.units import find_millimeters_per_unit
from ...._typing import Array
from ..._file import LabelFile
from . import geotiff, ome

PRESERVED_COMPRESSIONS = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.ZSTD)
ORIGIN_KEYS = ("xorigin", "yorigin", "zorigin")
CALIBRATION_KEYS = {"spacing", *ORIGIN_KEYS, "unit", "yunit", "zunit"}
# ImageJ's description keys, which tifffile also writes. Other keys may be valid only on the source's grid.
PRESERVED_KEYS: dict[str, Any] = {
    **dict.fromkeys(["spacing", *ORIGIN_KEYS, "finterval", "fps", "min", "max"], int | float),
    **dict.fromkeys(["unit", "yunit", "zunit", "tunit", "mode"], str),
    **dict.fromkeys(["LUTs", "Ranges"], list | tuple | np.ndarray),
}
ORIENTATION_TAG = 274
PRESERVED_TAGS = (ORIENTATION_TAG, 286, 287)  # The other two hold the position on a page.
FIRST_PIXEL_CENTER = np.array([0.5, 0.5, 0])


class Header(NamedTuple):
    resolution: tuple[float, float] = (1, 1)  # pixels per unit, along X and Y
    unit: int = RESUNIT.NONE
    compression: int = COMPRESSION.ADOBE_DEFLATE
    photometric: int = PHOTOMETRIC.MINISBLACK
    is_imagej: bool = False
    description: Mapping[str, Any] = {}
    ome: Mapping[str, Any] | None = None
    tags: tuple[tuple[Any, ...], ...] = ()
    geo_tags: Mapping[int, Any] = {}
    is_2d: bool = False
    nodata: float | None = None  # the stored value of a missing pixel
    nodata_labels: tuple[int, ...] = ()  # the label to which nodata pixels were decoded

    @property
    def exif_orientation(self) -> int:
        return next((int(tag[3]) for tag in self.tags if tag[0] == ORIENTATION_TAG), 1)

    def get_lengths(self) -> dict[str, float]:
        """Return the millimeters between pixels along those of X, Y and Z that have a size."""
        if self.ome and (lengths := ome.get_spacing(self.ome)):
            return lengths
        if not (unit := self._get_resolution_unit()):
            return {}
        in_units = {"X": 1 / self.resolution[0], "Y": 1 / self.resolution[1]}
        # ImageJ omits a spacing of 1. From any other writer, an omitted spacing is unknown.
        if "spacing" in self.description or (self.is_imagej and "unit" in self.description):
            in_units["Z"] = abs(self.description.get("spacing", 1))
        # An axis whose own unit is unknown has no size.
        units = {name: self.description.get(f"{name.lower()}unit") for name in in_units}
        return {
            name: in_units[name] * millimeters
            for name, spelling in units.items()
            if (millimeters := find_millimeters_per_unit(spelling) if spelling else unit)
        }

    def get_millimeters_per_unit(self) -> float:
        """Return the length of the unit in which the file states its X spacing."""
        if self.ome and ome.get_spacing(self.ome):
            return find_millimeters_per_unit(self.ome.get("PhysicalSizeXUnit", ome.DEFAULT_UNIT)) or 1.0
        return self._get_resolution_unit() or 1.0

    def _get_resolution_unit(self) -> float | None:
        return find_millimeters_per_unit(self.description.get("unit", RESUNIT(self.unit).name.lower()))

    def get_matrix(self, file: LabelFile) -> tuple[Array | None, bool]:
        """Return the RAS matrix, if each spatial axis has a spacing, and whether the file gives an origin."""
        spatial_names = set(file._spatial.letters) & set("XYZ")
        lengths = self.get_lengths()
        if not {"X", "Y"} <= set(file.axis_names) or not spatial_names <= set(lengths):
            return None, False
        steps = np.array([lengths.get(name, 1.0) for name in "XYZ"])
        origin = (FIRST_PIXEL_CENTER - [self.description.get(key, 0) for key in ORIGIN_KEYS]) * steps
        positions = ome.get_origin(self.ome) if self.ome else {}
        origin = np.array(
            [positions.get(name, position) for name, position in zip("XYZ", origin, strict=True)]
        )
        return LPS @ make_affine(steps, origin), bool(positions or self.description.keys() & ORIGIN_KEYS)

    def scale_to(self, file: LabelFile) -> Header:
        """Return the header for the target `file`, in the source's units."""
        scale = file._geometry.grid_transform.diagonal()[:3]
        offset = file._geometry.grid_transform[:3, 3]
        description = dict(self.description)
        # ImageJ would assume a Z spacing of 1 for slices that were stacked from separate files.
        is_imagej = self.is_imagej and not (self.is_2d and "Z" in file.axis_names)
        has_slices = "Z" in file._spatial.letters and (is_imagej or "spacing" in description)
        if has_slices:
            description["spacing"] = description.get("spacing", 1) * scale[2].item()
        origins = (
            FIRST_PIXEL_CENTER
            + ([description.get(key, 0) for key in ORIGIN_KEYS] - FIRST_PIXEL_CENTER - offset) / scale
        )
        for key, origin in zip(ORIGIN_KEYS, origins.round(10).tolist(), strict=True):
            if key in description or (key == "zorigin" and has_slices and origin):
                description[key] = origin
        return self._replace(
            resolution=(self.resolution[0] / scale[0], self.resolution[1] / scale[1]),
            is_imagej=is_imagej,
            description=description,
            ome=None if self.ome is None else ome.scale_metadata(self.ome, file),
        )

    def with_calibration(self, file: LabelFile) -> Header:
        """Return the header with the spacing and the origin of `file`. A TIFF holds no orientation."""
        description = {key: value for key, value in self.description.items() if key not in CALIBRATION_KEYS}
        lengths, origin = _get_calibration(file)
        ome_metadata = None if self.ome is None else ome.set_calibration(self.ome, file, lengths, origin)
        header = self._replace(
            resolution=(1, 1), unit=RESUNIT.NONE, description=description, ome=ome_metadata
        )
        if not lengths:
            return header
        description |= {"unit": "um"} | ({"spacing": 1e3 * lengths["Z"]} if "Z" in lengths else {})
        for key, name, center in zip(ORIGIN_KEYS, "XYZ", FIRST_PIXEL_CENTER.tolist(), strict=True):
            if name in origin:
                description[key] = round(center - origin[name] / lengths[name], 10)
        return header._replace(resolution=(1e-3 / lengths["X"], 1e-3 / lengths["Y"]), is_imagej=True)

    def as_ome(self, file: LabelFile) -> Header:
        """Return the header with OME metadata added. It must already be on the grid of `file`."""
        if self.ome is not None:
            return self
        lengths, origin = _get_calibration(file)
        return self._replace(ome=ome.set_calibration({}, file, lengths or self.get_lengths(), origin))


def _get_calibration(file: LabelFile) -> tuple[dict[str, float], dict[str, float]]:
    """Return the spacing and the first pixel's center, in millimeters, for the axes that have them."""
    if file._spatial.matrix is None:
        return {}, {}
    steps = get_spacing(file._spatial.matrix)
    lengths = {
        name: step for name, step in zip("XYZ", steps.tolist(), strict=True) if name in file._spatial.letters
    }
    if not file._spatial.has_position:
        z = (file._geometry.grid_transform[2, 3] / file._geometry.grid_transform[2, 2] * steps[2]).item()
        return lengths, {"Z": z} if z else {}
    # Project the origin onto the array's axes, which rotates a source and all its targets equally.
    origin = file._spatial.matrix[:3, 3] @ file._spatial.matrix[:3, :3] / steps
    return lengths, {
        name: position for name, position in zip("XYZ", origin.tolist(), strict=True) if name in lengths
    }


def read_header(tiff: TiffFile, page: Any) -> Header:
    """Return the header of an open file."""
    raw_description = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
    description = {
        key: raw_description[key]
        for key, value_type in PRESERVED_KEYS.items()
        if isinstance(raw_description.get(key), value_type)
    }
    has_resolution = "XResolution" in page.tags and all(page.resolution)
    geo_tags = geotiff.read_tags(page)
    return Header(
        page.resolution if has_resolution else (1, 1),
        page.resolutionunit if has_resolution else RESUNIT.NONE,
        page.compression if page.compression in PRESERVED_COMPRESSIONS else COMPRESSION.ADOBE_DEFLATE,
        page.photometric,
        tiff.is_imagej,
        description,
        ome.parse_metadata(tiff.ome_metadata) if tiff.ome_metadata else None,
        tuple(
            [
                (tag.code, tag.dtype, tag.count, tag.value, True)
                for tag in page.tags
                if tag.code in PRESERVED_TAGS
            ]
        ),
        geo_tags,
        tiff.series[0].axes.rstrip("S") == "YX",
        _parse_nodata(geo_tags.get(geotiff.NODATA, b"")),
    )


def _parse_nodata(text: bytes) -> float | None:
    text = text.replace(b",", b".").strip()
    return int(text) if text.lstrip(b"-").isdigit() else float(text) if text else None


def read_palette(page: Any) -> Array | None:
    """Return 8-bit rows for a colour map. It should have 16 bits, but some writers give it 8."""
    if page.colormap is None:
        return None
    colormap = np.reshape(page.colormap, (3, -1))
    return (colormap >> 8 if colormap.max() > 255 else colormap).T.astype(np.uint8)

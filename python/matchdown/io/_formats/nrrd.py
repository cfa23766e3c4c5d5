"""NRRD, through pynrrd.

pynrrd drops non-ASCII characters and writes a timestamp. So this module itself parses and writes the
key-value pairs, in which Slicer stores the names of its segments.
"""

import re
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import Any

import nrrd  # type: ignore[import-untyped]
import numpy as np

from ..._arrays.labels import get_core_dtype
from ..._messages import Argument
from ..._spatial.affine import LPS, convert_to_millimeters, extract_in_plane_affine, make_affine
from ..._spatial.units import get_millimeters_per_unit
from ..._typing import Array
from ...errors import UnsupportedFileError
from .._file import LabelFile
from .._read_options import ReadOptions, resolve_sidecar_path
from . import slicer
from .axis_order import move_xyz_first
from .headers import NrrdHeader

# The affine from each named space to RAS. As in ITK, any other space counts as LPS.
RAS_TRANSFORMS = {
    **dict.fromkeys(["right-anterior-superior", "ras"], np.eye(4)),
    **dict.fromkeys(["left-anterior-superior", "las"], np.diag([-1.0, 1, 1, 1])),
}
SPATIAL_KINDS = ("domain", "space", "???", "none")
PRESERVED_FIELDS = ("space", "space units", "kinds", "labels", "content", "measurement frame")
# A key may contain colons, and the text of these fields may contain ":=".
KEY_VALUE_PATTERN = re.compile("(?!#|(?:content|labels|(?:space ?|sample ?)?units|data ?file): )(.+?):=(.*)")


def read(path: Path, options: ReadOptions) -> LabelFile:
    with path.open("rb") as stream:
        raw_lines = takewhile(bytes.strip, iter(stream.readline, b""))
        lines = [line.decode("utf-8", "surrogateescape").rstrip("\r\n") for line in raw_lines]
        if not (lines and re.fullmatch(r"NRRD[0-9.]+", lines[0].strip().removeprefix("\ufeff"))):
            raise ValueError("its first line must be NRRD and a version, such as NRRD0004, and end with LF")
        pairs = {match[1]: match[2] for line in lines if (match := KEY_VALUE_PATTERN.fullmatch(line))}
        fields = dict(nrrd.read_header([line for line in lines if not KEY_VALUE_PATTERN.fullmatch(line)]))
        options.check_pixel_limit(fields["sizes"])
        name = fields.pop("data file", fields.pop("datafile", None))
        if name is not None and re.fullmatch(r"LIST( [0-9]+)?|\S*%\S*d\S*( -?[0-9]+){3,4}", name):
            raise UnsupportedFileError("has several data files, which is not supported: save it as one .nrrd")
        parts = () if name is None else (resolve_sidecar_path(path, name),)
        with parts[0].open("rb") if parts else stream as pixels:
            labels = nrrd.read_data(fields, pixels)

    names = _infer_axis_names(fields, options)
    axes = tuple([axis for axis, name in enumerate(names) if name in "XYZ"])
    if options.axes is None and any("color" in kind.lower() for kind in fields.get("kinds", ())):
        raise UnsupportedFileError(
            t"is a colour image: save one id for each voxel or, for separate masks, "
            t"pass {Argument('axes', axes)}",
            option="axes",
        )
    file = LabelFile(labels, axes, names, parts=parts, _header=NrrdHeader(fields, pairs, names))
    has_position = "space directions" in fields or "axis mins" in fields
    return file._with_source_matrix(
        _get_matrix(fields, list(axes)),
        has_position=has_position,
        millimeters_per_unit=_get_unit_length(fields),
    )


def _get_directions(fields: dict[str, Any]) -> Array:
    """Return a row for each axis, which is NaN if the axis is not spatial."""
    rows = list(fields["space directions"])
    world_ndim = max(len(row) for row in rows if row is not None)
    return np.array([[np.nan] * world_ndim if row is None else row for row in rows], float)


def _get_spatial_flags(fields: dict[str, Any]) -> list[bool]:
    if "space directions" in fields:
        return [bool(np.isfinite(row).all()) for row in _get_directions(fields)]
    return [kind.lower() in SPATIAL_KINDS for kind in fields.get("kinds", ["none"] * fields["dimension"])]


def _infer_axis_names(fields: dict[str, Any], options: ReadOptions) -> str:
    """Return a letter for each axis. As in ITK, a fourth spatial axis is time."""
    spatial_flags = _get_spatial_flags(fields)
    ndim = fields["dimension"]
    if sum(spatial_flags) > 3 and "space directions" not in fields:
        if options.axes is None:
            raise UnsupportedFileError(
                t"does not say which of its {ndim} axes are spatial: "
                t"name them, such as {Argument('axes', (0, 1, 2))}",
                option="axes",
            )
        spatial_flags = [axis in options.axes or axis - ndim in options.axes for axis in range(ndim)]
    letters = iter("XYZT")
    hints = [fields[key] for key in ("kinds", "labels") if key in fields]
    return "".join(
        next(letters, "Q") if is_spatial else "T" if any(hint[axis] == "time" for hint in hints) else "C"
        for axis, is_spatial in enumerate(spatial_flags)
    )


def _get_ras_transform(fields: dict[str, Any]) -> Array:
    """Return the affine from the header's space and units to RAS millimeters."""
    space = fields.get("space", "").lower().removesuffix("-time").removesuffix("t")
    return convert_to_millimeters(RAS_TRANSFORMS.get(space, LPS), _get_unit_length(fields))


def _get_unit_length(fields: dict[str, Any]) -> float:
    """Return the millimeters in the unit of the spatial axes. As in ITK, the default is 1."""
    units = fields.get("space units", [])[:3]
    if not units and "units" in fields:
        axis_units = zip(fields["units"], _get_spatial_flags(fields), strict=False)
        units = [unit for unit, is_spatial in axis_units if is_spatial][:3]
    lengths = {length for unit in units if (length := get_millimeters_per_unit(unit))}
    if len(lengths) > 1:
        raise UnsupportedFileError(f"has the units {units}, and its spatial axes must share one")
    return lengths.pop() if lengths else 1.0


def _get_matrix(fields: dict[str, Any], axes: list[int]) -> Array | None:
    if "space directions" in fields:
        affine = make_affine(_get_directions(fields)[axes, :3].T, fields.get("space origin", ())[:3])
    elif "spacings" in fields:
        steps = fields["spacings"][axes]
        # An axis starts at the edge of its first sample, unless that sample is a node.
        is_cell = np.array(fields.get("centerings", ["cell"] * fields["dimension"]))[axes] != "node"
        affine = make_affine(
            steps, fields["axis mins"][axes] + is_cell * steps / 2 if "axis mins" in fields else ()
        )
    else:
        return None
    ras_affine: Array = _get_ras_transform(fields) @ affine
    return ras_affine


def encode(file: LabelFile, path: Path) -> dict[Path, bytes]:
    header = file._header
    if not isinstance(header, NrrdHeader) or header.names != file.axis_names:
        file = move_xyz_first(file, "an NRRD file")
        header = NrrdHeader({}, header.pairs if isinstance(header, NrrdHeader) else {}, file._spatial.letters)
    labels = file.labels.astype(get_core_dtype(file.labels), copy=False)
    if not labels.size:
        raise UnsupportedFileError(f"an NRRD file cannot be empty, as shape {labels.shape} is: write .npy")
    pairs = header.pairs
    if slicer.has_segments(pairs) or ".seg." in path.name[-9:].lower():
        pairs = slicer.update_segments(pairs, file)

    stream = BytesIO()
    nrrd.write(stream, labels, _make_fields(header, file), compression_level=1)
    text, _, pixels = stream.getvalue().partition(b"\n\n")
    lines = [line for line in text.decode().split("\n") if line[0] != "#"]
    lines += [f"{key}:={value}" for key, value in pairs.items()]
    if path.suffix.lower() == ".nrrd":
        return {path: _encode_lines(lines) + pixels}
    data_path = path.with_suffix(".raw.gz")
    return {data_path: pixels, path: _encode_lines([*lines, f"data file: {data_path.name}"])}


def _encode_lines(lines: list[str]) -> bytes:
    return "\n".join([*lines, "", ""]).encode("utf-8", "surrogateescape")


def _make_fields(header: NrrdHeader, file: LabelFile) -> dict[str, Any]:
    """Return the source's fields on the grid of `file`, in the source's space and units."""
    source = header.fields
    axes = [axis for axis, name in enumerate(header.names) if name in "XYZ"]
    fields = {
        key: source[key]
        for key in PRESERVED_FIELDS
        if key in source and ascii(source[key]) == repr(source[key])
    }
    fields.setdefault("kinds", ["domain" if name in "XYZ" else "list" for name in header.names])
    if "T" in header.names and not source:
        # ITK reads an axis of kind "time" only if the space has time too.
        fields["labels"] = ["time" if name == "T" else "" for name in header.names]
    if "space directions" in source:
        directions = _get_directions(source)
        origin = np.array(source.get("space origin", np.zeros(directions.shape[1])), float)
    else:
        directions = np.full((len(header.names), len(axes)), np.nan)
        origin = np.zeros(len(axes))
        fields = {key: value for key, value in fields.items() if not key.startswith("space")}
        fields |= {"space": "left-posterior-superior"} if len(axes) == 3 else {}
    affine = np.linalg.solve(_get_ras_transform(fields), file._geometry.matrix_or_default) + 0.0
    world_ndim = min(len(origin), 3)
    steps, origin[:world_ndim] = extract_in_plane_affine(affine, world_ndim, "an NRRD file")
    directions[axes, :world_ndim] = steps.T[: len(axes)]
    if "space" not in fields:
        fields["space dimension"] = len(origin)
    return fields | {"space directions": directions, "space origin": origin}

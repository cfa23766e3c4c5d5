"""The keys of a 3D Slicer segmentation (.seg.nrrd).

Each segment is one label in one layer, and segments that overlap lie in different layers. Names, colors
and terminology hold on any grid. Extents and the reference geometry are in voxels, so they are recomputed.
"""

import re
from collections.abc import Mapping

import numpy as np

from ..._arrays import pixels
from ..._typing import Array
from ...errors import UnsupportedFileError
from .._file import LabelFile

EMPTY_EXTENT = "0 -1 0 -1 0 -1"
GEOMETRY_PATTERN = re.compile(r"(Reference image geometry\|)[^|]*")


def has_segments(pairs: Mapping[str, str]) -> bool:
    return any(key.startswith(("Segment0_", "Segmentation_")) for key in pairs)


def update_segments(source: Mapping[str, str], file: LabelFile) -> dict[str, str]:
    """Return the key-value pairs for `file`. If `source` has no segments, each nonzero label gets one."""
    axes = [file._spatial.letters.find(letter) for letter in "XYZ"]
    if -1 in axes:
        raise UnsupportedFileError(
            f"a Slicer segmentation has three spatial axes, not shape {file.labels.shape}: write .nrrd"
        )
    layers = np.moveaxis(file.labels, axes, (-3, -2, -1))
    layers = layers.reshape(-1, *layers.shape[-3:])
    extents = [_format_extents(layer) for layer in layers]
    pairs = dict(source) if has_segments(source) else {**source, **_create_segments(extents, file.palette)}

    for index in [match[1] for key in pairs if (match := re.fullmatch("Segment([0-9]+)_ID", key))]:
        # Before Slicer 4.11, each segment had a layer of its own.
        layer = int(pairs.get(f"Segment{index}_Layer", index))
        label = int(pairs.get(f"Segment{index}_LabelValue", 1))
        pairs[f"Segment{index}_Extent"] = (
            extents[layer].get(label, EMPTY_EXTENT) if layer < len(layers) else EMPTY_EXTENT
        )
    if not np.array_equal(file._geometry.index_transform, np.eye(4)):  # type: ignore[arg-type]
        bounds = [bound for length in layers.shape[1:] for bound in (0, length - 1)]
        geometry = "".join(
            f"{number};" for number in [*file._geometry.matrix_or_default.ravel().tolist(), *bounds]
        )
        if (key := "Segmentation_ConversionParameters") in pairs:
            pairs[key] = GEOMETRY_PATTERN.sub(rf"\g<1>{geometry}", pairs[key])
        pairs["Segmentation_ReferenceImageExtentOffset"] = "0 0 0"
    return pairs


def _format_extents(layer: Array) -> dict[int, str]:
    """Return the first and last index of each nonzero label along each axis."""
    ids, _, first, last = pixels.compute_extents(layer)
    bounds = np.stack([first, last], axis=-1).reshape(-1, 6).tolist()
    return {int(label): " ".join(map(str, row)) for label, row in zip(ids, bounds, strict=True)}


def _create_segments(extents: list[dict[int, str]], palette: Array | None) -> dict[str, str]:
    pairs = {"Segmentation_MasterRepresentation": "Binary labelmap"}
    segments = [(layer, label) for layer, labels in enumerate(extents) for label in labels]
    colors = np.random.default_rng(0).integers(64, 256, (len(segments), 3))
    for index, (layer, label) in enumerate(segments):
        color = palette[label] if palette is not None and 0 <= label < len(palette) else colors[index]
        keys = {
            "ID": f"Segment_{index + 1}",
            "Name": f"Label {label}",
            "Color": " ".join(f"{level / 255:.6g}" for level in color),
            "LabelValue": label,
            "Layer": layer,
        }
        pairs |= {f"Segment{index}_{key}": str(value) for key, value in keys.items()}
    return pairs

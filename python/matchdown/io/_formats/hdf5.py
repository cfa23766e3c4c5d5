"""One dataset of an HDF5 file, through h5py.

ilastik's attribute `axistags` or else the dimension labels name the axes. Fiji's `element_size_um` gives the
spacing along Z, Y, X.
"""

import json
from io import BytesIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..._spatial.affine import get_spacing
from ..._spatial.axis_names import get_axis_type
from ..._typing import Array
from ...errors import UnsupportedFileError
from .._array_attributes import SPACING_KEYS, parse_axis_tags
from .._file import LabelFile
from .._read_options import ReadOptions
from .axis_order import move_yx_last
from .headers import Hdf5Header

# VIGRA's bit for each type of axis.
TYPE_FLAGS = {"C": 1, "X": 2, "Y": 2, "Z": 2, "T": 8}
UNKNOWN_TYPE_FLAG = 64
MICROMETERS_PER_MILLIMETER = 1000
LETTERS_BY_TYPE = {"time": "T", "channel": "C"}
# `LabelFile` holds millimeters, and these attributes have no fixed unit.
UNREAD_KEYS = tuple([key for key in (*SPACING_KEYS, "offset") if key != "element_size_um"])


def read(path: Path, options: ReadOptions) -> LabelFile:
    with open_file(path) as root:
        is_dataset = options.key and isinstance(root.get(options.key), h5py.Dataset)
        key = options.key if options.key and is_dataset else options.select_key(list_datasets(root))
        labels = read_dataset(root, key, options)
        attributes = root[key].attrs
        tags = parse_axis_tags(attributes) or _convert_labels_to_tags([axis.label for axis in root[key].dims])
        unread_keys = tuple([name for name in UNREAD_KEYS if name in attributes])
        element_size = np.ravel(attributes.get("element_size_um", ()))

    names = "".join(name if (name := tag["key"].upper()) in TYPE_FLAGS else "Q" for tag in tags)
    if len(names) not in (0, labels.ndim):
        raise UnsupportedFileError(f"has axistags for {len(names)} axes, and {key} has shape {labels.shape}")
    header = Hdf5Header(key, dict(zip(names, tags, strict=True)), unread_keys)
    if not names and element_size.size and labels.ndim <= 3:
        names = "ZYX"[-labels.ndim :]
    axes = tuple([axis for axis, name in enumerate(names) if name in "XYZ"])
    file = LabelFile(labels, axes or None, names, _header=header)
    lengths = dict(zip("XYZ", element_size[::-1] / MICROMETERS_PER_MILLIMETER, strict=False))
    if not axes or not all(0 < lengths.get(names[axis], 0) < np.inf for axis in axes):
        return file
    geometry = file._geometry.with_spacing([lengths.get(name, 1.0) for name in names])
    return file._with_source_matrix(
        geometry.spatial.matrix, has_position=False, millimeters_per_unit=1 / MICROMETERS_PER_MILLIMETER
    )


def _convert_labels_to_tags(dimension_labels: list[str]) -> list[dict[str, Any]]:
    """Return a tag for each of `dimension_labels`, or none if no label has a known type."""
    axis_types = [get_axis_type(label) for label in dimension_labels]
    if not any(axis_types):
        return []
    # As in a store, an axis without a label is spatial.
    spatial_indices = [
        index for index, label in enumerate(dimension_labels) if not label or axis_types[index] == "space"
    ]
    letters = [dimension_labels[index].upper() for index in spatial_indices]
    if len(set(letters) & set("ZYX")) < len(letters):
        letters = list("ZYX")[-len(letters) :]
    if len(letters) < len(spatial_indices):
        return []
    letters_by_index = dict(zip(spatial_indices, letters, strict=True))
    return [
        {"key": letters_by_index.get(index) or LETTERS_BY_TYPE.get(axis_type or "", "?")}
        for index, axis_type in enumerate(axis_types)
    ]


def open_file(path: Path) -> Any:
    # Some network file systems refuse locks.
    return h5py.File(path, "r", locking="best-effort")


def list_datasets(group: Any) -> list[str]:
    """Return the key of each dataset with 2 or more axes in `group`, at any depth."""
    keys: list[str] = []
    group.visit_links(keys.append)
    # Several links may lead to one dataset.
    keys_by_dataset = {group[key]: key for key in reversed(keys) if getattr(group.get(key), "ndim", 0) > 1}
    return sorted(keys_by_dataset.values())


def read_dataset(root: Any, key: str, options: ReadOptions) -> Array:
    dataset = root[key]
    if dataset.file != root or dataset.external or dataset.is_virtual:
        raise UnsupportedFileError(
            f"stores {key} in other files, through an external link or a virtual dataset: "
            "read the file that holds the data"
        )
    options.check_pixel_limit(dataset.shape)
    return np.asarray(dataset[()])


def encode(file: LabelFile, path: Path) -> dict[Path, bytes]:
    if isinstance(file._header, Hdf5Header):
        header = file._header
    else:
        header = Hdf5Header("labels", {})
        file = file.transposed("TZYXC")
    if file.spacing and not file.axis_names:
        file = move_yx_last(file)
    stream = BytesIO()
    with h5py.File(stream, "w") as root:
        dataset = root.create_dataset(header.key, data=file.labels, compression="gzip", track_times=False)
        if file.axis_names:
            dataset.attrs["axistags"] = json.dumps({"axes": _make_axis_tags(file, header)})
        if (matrix := file._spatial.matrix) is not None:
            dataset.attrs["element_size_um"] = get_spacing(matrix)[::-1] * MICROMETERS_PER_MILLIMETER
    return {path: stream.getvalue()}


def _make_axis_tags(file: LabelFile, header: Hdf5Header) -> list[dict[str, Any]]:
    """Return a tag for each axis. A resolution has no declared unit, and is 0 if it is unknown."""
    tags = []
    for name, scale in zip(file._spatial.letters, file.scale, strict=True):
        source_tag = header.tags_by_name.get(name, {})
        tags.append(
            {
                "key": name.lower() if name in TYPE_FLAGS else "?",
                "typeFlags": TYPE_FLAGS.get(name, UNKNOWN_TYPE_FLAG),
                "resolution": source_tag.get("resolution", 0) * scale,
                "description": source_tag.get("description", ""),
            }
        )
    return tags

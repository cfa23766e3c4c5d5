"""The numeric and logical arrays of a MATLAB file, through SciPy. Version 7.3 is HDF5, which h5py reads."""

from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.io  # type: ignore[import-untyped]

from ..._typing import Array, Shape
from ...errors import UnsupportedFileError
from .._file import LabelFile
from .._read_options import ReadOptions

ARRAY_CLASSES = {"logical", "single", "double"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
# It replaces SciPy's description, which holds a timestamp.
DESCRIPTION = b"MATLAB 5.0 MAT-file".ljust(116)


class Header(NamedTuple):
    key: str


class Variable(NamedTuple):
    shape: Shape
    matlab_class: str


def read(path: Path, options: ReadOptions) -> LabelFile:
    with path.open("rb") as stream:
        if scipy.io.matlab.matfile_version(stream)[0] == 2:
            key, labels = _read_version_7_3(path, options)
        else:
            variables = {name: Variable(*description) for name, *description in scipy.io.whosmat(stream)}
            key = _select_variable(variables, options)
            labels = scipy.io.loadmat(stream, variable_names=[key], mat_dtype=True)[key]
    return LabelFile(labels, _header=Header(key))


def _read_version_7_3(path: Path, options: ReadOptions) -> tuple[str, Array]:
    from . import hdf5

    with hdf5.open_file(path) as root:
        variables = {
            name: Variable(
                getattr(node, "shape", ())[::-1],
                "sparse" if "MATLAB_sparse" in node.attrs else node.attrs["MATLAB_class"].decode(),
            )
            for name, node in root.items()
            if "MATLAB_class" in node.attrs
        }
        key = _select_variable(variables, options)
        # MATLAB stores its column-major arrays with their axes reversed.
        labels = hdf5.read_dataset(root, key, options).T
    return key, labels.astype(bool) if variables[key].matlab_class == "logical" else labels


def _select_variable(variables: dict[str, Variable], options: ReadOptions) -> str:
    """Return the name of the array to read. Scalars and vectors count only if there is nothing else."""
    arrays = [name for name, variable in variables.items() if variable.matlab_class in ARRAY_CLASSES]
    if not arrays or options.key in variables.keys() - arrays:
        classes = ", ".join(f"{name} is {variable.matlab_class}" for name, variable in variables.items())
        raise UnsupportedFileError(
            f"only numeric and logical arrays are read from a MATLAB file, and {classes or 'it is empty'}: "
            "save the labels as a variable of their own"
        )
    maps = [name for name in arrays if np.count_nonzero(np.greater(variables[name].shape, 1)) > 1]
    key = options.key if options.key in arrays else options.select_key(maps or arrays)
    options.check_pixel_limit(variables[key].shape)
    return key


def encode(file: LabelFile, path: Path) -> dict[Path, bytes]:
    if file.labels.ndim < 2:
        raise UnsupportedFileError(
            f"a MATLAB array has two or more axes, not shape {file.labels.shape}: write .npy"
        )
    key = file._header.key if isinstance(file._header, Header) else "labels"
    stream = BytesIO()
    scipy.io.savemat(stream, {key: file.labels}, do_compression=True)
    return {path: DESCRIPTION + stream.getvalue()[len(DESCRIPTION) :]}

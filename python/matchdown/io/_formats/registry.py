"""The table of file formats, and the functions that look a file's name up in it.

A format's module is imported on first use, because its library is optional and slow to import.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ..._extras import require
from ...errors import UnsupportedFileError
from .protocol import Codec, Decoder, MultiscaleCodec


@dataclass(frozen=True, eq=False)
class Format[Module: Decoder]:
    name: str
    suffixes: tuple[str, ...]
    """In lower case. A suffix precedes any shorter one that it ends with."""
    module_name: str
    reader: str
    """The library whose order of axes the labels have."""
    extra: str = "io"
    """The extra that installs that library."""
    supports_world_file: bool = False
    is_multiscale: bool = False
    """Whether the module is a `MultiscaleCodec`."""
    is_lossy: bool = False
    """Whether compression changes values. Such a format is read only with `threshold`, and never written."""
    signature: bytes | None = None
    """The leading bytes that identify the format, whatever a file's suffix."""
    holds: frozenset[str] = frozenset()
    """The names, among those that `list_dropped_metadata` returns, of the metadata that it can store."""

    def load(self) -> Module:
        return cast("Module", require(f"{__package__}.{self.module_name}", self.extra))


_AFFINE = frozenset({"orientation", "position", "spacing"})

TIFF: Format[MultiscaleCodec] = Format(
    "TIFF",
    (".ome.tif", ".ome.tiff", ".tif", ".tiff"),
    "tiff",
    "tifffile",
    supports_world_file=True,
    is_multiscale=True,
    holds=frozenset({"position", "spacing", "georeference", "nodata", "palette", "EXIF orientation"}),
)
GIF: Format[Codec] = Format(
    "GIF",
    (".gif",),
    "gif",
    "Pillow",
    supports_world_file=True,
    holds=frozenset({"georeference", "palette", "transparency"}),
)
ERDAS: Format[Codec] = Format(
    "Erdas Imagine",
    (".img",),
    "erdas",
    "rasterio",
    extra="geo",
    signature=b"EHFA_HEADER_TAG",
    holds=frozenset({"georeference", "nodata", "palette"}),
)
ALL_FORMATS: tuple[Format[Any], ...] = (
    Format(
        "PNG",
        (".png",),
        "png",
        "Pillow",
        supports_world_file=True,
        holds=frozenset({"spacing", "georeference", "palette", "transparency", "EXIF orientation"}),
    ),
    TIFF,
    ERDAS,
    GIF,
    Format(
        "BMP",
        (".bmp",),
        "bmp",
        "Pillow",
        supports_world_file=True,
        holds=frozenset({"spacing", "georeference", "palette"}),
    ),
    Format("NIfTI", (".nii", ".nii.gz"), "nifti", "nibabel", holds=_AFFINE),
    Format("Analyze", (".hdr",), "nifti", "nibabel", holds=_AFFINE),
    Format("MGH", (".mgz", ".mgh"), "mgh", "nibabel", holds=_AFFINE),
    Format(
        "NRRD",
        (".seg.nrrd", ".seg.nhdr", ".nrrd", ".nhdr"),
        "nrrd",
        "pynrrd",
        holds=_AFFINE | {"segment names"},
    ),
    Format("MetaImage", (".mha", ".mhd"), "metaimage", "SimpleITK", extra="itk", holds=_AFFINE),
    Format("MRC", (".mrc", ".rec"), "mrc", "mrcfile", holds=frozenset({"position", "spacing"})),
    Format("HDF5", (".h5", ".hdf5", ".hdf"), "hdf5", "h5py", holds=frozenset({"spacing"})),
    Format("MATLAB", (".mat",), "matlab", "SciPy"),
    Format("NumPy", (".npy", ".npz"), "npy", "NumPy"),
    Format(
        "JPEG",
        (".jpg", ".jpeg"),
        "jpeg",
        "Pillow",
        supports_world_file=True,
        is_lossy=True,
        signature=b"\xff\xd8\xff",
    ),
)

if TYPE_CHECKING:
    # mypy checks each module against its protocol here.
    from . import bmp, erdas, gif, hdf5, jpeg, matlab, metaimage, mgh, mrc, nifti, npy, nrrd, png, tiff

    _DECODERS: list[Decoder] = [jpeg]
    _CODECS: list[Codec] = [bmp, erdas, gif, hdf5, matlab, mrc, metaimage, mgh, nifti, npy, nrrd, png]
    _MULTISCALE_CODECS: list[MultiscaleCodec] = [tiff]

_FORMATS_BY_SUFFIX = {suffix: entry for entry in ALL_FORMATS for suffix in entry.suffixes}
FORMATS = {suffix: entry for suffix, entry in _FORMATS_BY_SUFFIX.items() if not entry.is_lossy}
"""The lossless formats, by suffix."""
WRITABLE_EXTENSIONS = [suffix.removeprefix(".") for suffix in FORMATS]
_MAX_SIGNATURE_BYTES = max(len(entry.signature or b"") for entry in ALL_FORMATS)
_RAW_DATA_SUFFIXES = (".raw", ".zraw")
_RAW_DATA_MESSAGE = "is only the pixels of an image: name its header, a .hdr, .mhd or .nhdr file"


def get_suffix(name: str, lossy: bool = False) -> str:
    """Return a label file's suffix in lower case, or "". A lossy format counts only if `lossy` is true."""
    name = name.lower()
    return next(
        (suffix for suffix in (_FORMATS_BY_SUFFIX if lossy else FORMATS) if name.endswith(suffix)), ""
    )


def get_stem(name: str) -> str:
    return name[: len(name) - len(get_suffix(name, lossy=True))]


def get_target_name(name: str) -> str:
    """Return the file name of a source's target: `name`, with a lossy format replaced by PNG."""
    is_lossy = get_suffix(name, lossy=True) != get_suffix(name)
    return f"{get_stem(name)}.png" if is_lossy else name


def detect_format(path: Path) -> Format[Decoder]:
    """Return the format that the suffix of `path` denotes."""
    if suffix := get_suffix(path.name, lossy=True):
        return _FORMATS_BY_SUFFIX[suffix]
    if path.suffix.lower() in _RAW_DATA_SUFFIXES:
        raise UnsupportedFileError(_RAW_DATA_MESSAGE, path=path)
    if path.suffix.lower() in (".dcm", ".dicom"):
        message = "is a DICOM file, and DICOM SEG is not supported: convert it to NRRD or NIfTI with dcmqi"
        raise UnsupportedFileError(message, path=path)
    raise UnsupportedFileError(f"has none of the extensions {', '.join(FORMATS)}", path=path)


def probe_format(path: Path) -> Format[Decoder]:
    """Return the format of an existing file, by its signature or else by its suffix."""
    with path.open("rb") as stream:
        prefix = stream.read(_MAX_SIGNATURE_BYTES)
    if is_raw_data(path):
        raise UnsupportedFileError(_RAW_DATA_MESSAGE, path=path)
    matches = (entry for entry in ALL_FORMATS if entry.signature and prefix.startswith(entry.signature))
    return next(matches, None) or detect_format(path)


def is_raw_data(path: Path) -> bool:
    """Return whether `path` has the suffix of Erdas Imagine but not its signature, as Analyze's pixels do."""
    if not path.name.lower().endswith(ERDAS.suffixes):
        return False
    try:
        with path.open("rb") as stream:
            return not stream.read(_MAX_SIGNATURE_BYTES).startswith(ERDAS.signature or b"")
    except OSError:
        return False  # Reading the file reports the error.


def get_writable_format(path: Path) -> Format[Codec]:
    """Return the format of the output `path`, or raise if it cannot be written."""
    file_format = detect_format(path)
    if file_format.is_lossy:
        message = f"is a {file_format.name}, whose lossy compression changes ids: write PNG or TIFF"
        raise UnsupportedFileError(message, path=path)
    return cast("Format[Codec]", file_format)

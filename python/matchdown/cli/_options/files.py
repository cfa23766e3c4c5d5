"""The option groups for selecting, reading and writing label files."""

from pathlib import Path

import click

from ..._api.compare import METHODS
from ...io import MAX_PIXELS
from ...io._formats import WRITABLE_EXTENSIONS
from .groups import OptionGroup, declare_count, declare_option, declare_switch
from .param_types import EXISTING_FILE, IntTupleType

# In `downsample` and `pyramid`, this method is spelled `--preserve area`.
WRITABLE_METHODS = [method for method in METHODS if method != "matchdown_area"]


class LoadSettings(OptionGroup):
    """How label files are converted to source maps. None of these options applies to stores."""

    coco: Path | None = declare_option(
        "--coco",
        type=EXISTING_FILE,
        metavar="JSON",
        help="The COCO panoptic index of the maps. Crowds count as background.",
    )
    threshold: float | None = declare_option(
        "--threshold",
        type=float,
        metavar="VALUE",
        help="Read each file as one mask, of the pixels with at least this value: for antialiased edges, "
        "probabilities and JPEG.",
    )
    joint: bool = declare_switch(
        "--joint", "Downsample the binary masks of each directory together, as one label map."
    )
    stack: bool = declare_switch("--stack", "Read the files of each directory as the slices of one volume.")


class ReadSettings(OptionGroup):
    """File selection and decoding, and the options that all commands have."""

    axes: tuple[int, ...] | None = declare_option(
        "--axes",
        type=IntTupleType(),
        metavar="N...",
        help="The spatial axes, from 0, instead of those that the file declares. "
        "Other axes index separate maps.",
    )
    globs: tuple[str, ...] = declare_option(
        "--glob",
        multiple=True,
        metavar="PATTERN",
        help="In a directory, read only the files that match, such as '*_cp_masks.png'. Repeatable.",
    )
    key: str | None = declare_option(
        "--key",
        metavar="NAME",
        help="The array or dataset to read from .npz, MATLAB and HDF5 files that contain several.",
    )
    rgb_ids: bool = declare_switch("--rgb-ids", "Always read RGB as R + 256 G + 65536 B, even if it is grey.")
    grey_ids: bool = declare_switch(
        "--grey-ids", "Read each grey level as an id, even if a file appears to be antialiased."
    )
    max_pixels: int = declare_count(
        "--max-pixels", "Reject a file that declares more pixels.", minimum=1, default=MAX_PIXELS
    )
    jobs: int | None = declare_option(
        "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Threads.  [default: the cores available]"
    )
    as_json: bool = declare_switch("--json", "Print the results as JSON.")


class WriteSettings(OptionGroup):
    """The method and format of the targets, and the handling of existing outputs."""

    method: str = declare_option(
        "--method",
        type=click.Choice(WRITABLE_METHODS),
        default="matchdown",
        metavar="NAME",
        help=f"One of {', '.join(WRITABLE_METHODS)}.  [default: matchdown]",
    )
    extension: str | None = declare_option(
        "--format",
        type=click.Choice(WRITABLE_EXTENSIONS, case_sensitive=False),
        metavar="EXTENSION",
        help=f"The format of the files in OUT: {', '.join(WRITABLE_EXTENSIONS)}.  "
        "[default: that of each input]",
    )
    overwrite: bool = declare_switch("--overwrite", "Replace existing outputs. Inputs are never replaced.")
    resume: bool = declare_switch("--resume", "Finish an interrupted run, skipping its completed outputs.")

"""Pyramids of label volumes of any size, on disk or in a bucket. They need the `zarr` extra."""

# A driver in `_formats` opens a store as a `MultiscaleImage`, and creates a `PyramidWriter`. `_run` plans and
# publishes a run, `_checkpointing` executes its tasks, and `_storage` performs all I/O.
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Unpack

from ..._chunked.fork_guard import check_tensorstore_usable
from ..._chunked.report import ChunkedReport
from ..._extras import require
from ..._messages import Argument
from ..._options.schema import OptionKeywords, Options, expand_keywords_in_signature, get_entry_point_defaults
from ..._options.validation import parse_bool
from ..._typing import IntOrSequence
from ...errors import InvalidOptionError
from ._losses import LevelLosses
from ._names import is_store
from ._storage.urls import PathOrUrl

__all__ = ["LevelLosses", "compare", "find_labels", "is_store", "write_pyramid"]


@expand_keywords_in_signature(OptionKeywords, **get_entry_point_defaults("stores"))
def write_pyramid(
    source: Any,
    destination: PathOrUrl | None = None,
    factors: Sequence[IntOrSequence] | None = None,
    *,
    in_place: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    scheduler: str | None = None,
    progress: bool = False,
    axis_names: Sequence[str] | None = None,
    spacing: Sequence[float] | None = None,
    offset: Sequence[float] | None = None,
    unit: str | None = None,
    **options: Unpack[OptionKeywords],
) -> list[ChunkedReport]:
    """Write a pyramid with the source at full size, and its exact target on each coarser level.

    The source's pixels are never changed. Readers see the new levels only once all are complete.

    Parameters
    ----------
    source
        Any array, or the path or URL of an OME-Zarr label image (such as `image.zarr/labels/cells`), a
        precomputed volume, or a Zarr, N5 or HDF5 array (such as `volume.h5/labels`).
    destination
        The path or URL to write. It becomes an OME-Zarr label image, and joins the list of an image whose
        `labels` group contains it. It becomes a precomputed volume if it starts with `precomputed://` or ends
        in `.precomputed`, or if the source is one and it is not named `.zarr`.
    factors
        For each coarser level, one number, or one for each spatial axis. By default the levels match
        the parent image's, or else the source's own. Otherwise they halve the finest axes until voxels are
        near isotropic, and then all, until a map is about one chunk.
    in_place
        Add or replace the coarser levels of the source itself, instead of writing a `destination`.
    overwrite
        Replace a label image at `destination`, or an unfinished run. In place, accept an image that is not
        marked as labels, or a first level from which whole chunks were erased on purpose.
    resume
        Continue a run that was stopped or killed. It is an error if the source or an option has changed.
    scheduler
        The address of a `dask.distributed` scheduler whose workers can reach the source and destination.
    progress
        Show a bar for each phase on a terminal, and the estimate of central memory, on standard error.
    axis_names, spacing, offset, unit
        For a source that is an array: the name of each axis, such as "tzyx"; for each spatial axis, the
        distance between pixels and the centre of the first; and their unit, such as "nanometer".
    **options
        The options of `downsample`, except `repair`, `intact` and `channel_axis`.
        `preserve` defaults to "auto".

    Returns
    -------
    A report for each coarser level, whose `target` reads what was written. With `resume`, the list is empty
    if such a run had already finished.

    Raises
    ------
    SourceNotFoundError, InvalidFileError, StorageError
        If the source is missing, is corrupt or unsupported, or cannot be read.
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.
    OutputExistsError, ResumeError
        If the destination has data that the call may not replace, or an unfinished run of another request.
    SizeLimitError
        If a level needs more central memory than the limit.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy as np
    >>> from matchdown.io import stores
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     pyramid = pathlib.Path(directory, "pyramid.zarr")
    ...     reports = stores.write_pyramid(np.eye(8, dtype="uint8"), pyramid, [2, 4], spacing=(0.5, 0.5))
    >>> [(report.target.shape, report.n_lost) for report in reports]
    [((4, 4), 0), ((2, 2), 0)]
    """
    (outcome,) = write_pyramids(
        [source],
        destination,
        factors,
        in_place=in_place,
        overwrite=overwrite,
        resume=resume,
        scheduler=scheduler,
        progress=progress,
        spatial={"axis_names": axis_names, "spacing": spacing, "offset": offset, "unit": unit},
        **options,
    )
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def write_pyramids(
    sources: Sequence[Any],
    destination: PathOrUrl | None,
    factors: Sequence[IntOrSequence] | None,
    *,
    in_place: bool,
    overwrite: bool,
    resume: bool,
    scheduler: str | None,
    progress: bool,
    spatial: Mapping[str, Any],
    **options: Unpack[OptionKeywords],
) -> Iterator[list[ChunkedReport] | Exception]:
    """Yield what `write_pyramid` returns or raises for each source. The command line uses this for plates."""
    _require_zarr_extra()
    from ._open import open_source
    from ._run.batch import run_batches
    from ._run.start import RunArguments

    if parse_bool(in_place, "in_place") == (destination is not None):
        raise InvalidOptionError(
            t"pass either a destination or {Argument('in_place', True)}", option="in_place"
        )
    axes = Options(**options).axes
    spatial_arguments = {name: value for name, value in spatial.items() if value is not None}
    arguments = RunArguments(
        destination,
        factors,
        options,
        scheduler,
        parse_bool(overwrite, "overwrite"),
        parse_bool(resume, "resume"),
        progress,
    )
    return run_batches(
        [partial(open_source, source, axes, spatial_arguments) for source in sources], arguments
    )


@expand_keywords_in_signature(OptionKeywords, **get_entry_point_defaults("stores"))
def compare(
    store: PathOrUrl, *, progress: bool = False, **options: Unpack[OptionKeywords]
) -> list[LevelLosses]:
    """Count what each coarser level of an existing pyramid loses of its first.

    Parameters
    ----------
    store
        The path or URL of an OME-Zarr label image or a precomputed volume. It is only read.
    progress
        Show a bar for each phase on a terminal.
    **options
        The options of `write_pyramid`, with its defaults. `kappa` does not affect the existing levels.

    Returns
    -------
    The losses of each coarser level, and the lower bound for its grid.

    Raises
    ------
    SourceNotFoundError, InvalidFileError, StorageError
        If the source is missing, is corrupt or unsupported, or cannot be read.
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy as np
    >>> from matchdown.io import stores
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     pyramid = pathlib.Path(directory, "pyramid.zarr")
    ...     _ = stores.write_pyramid(np.diag([1, 2, 0, 3]), pyramid, [2], max_changed=0)
    ...     (level,) = stores.compare(pyramid)
    >>> level.n_regions, level.n_lost, level.lower_bound
    (3, 3, 1)
    """
    _require_zarr_extra()
    from ._compare import compare_levels
    from ._open import open_source

    return compare_levels(open_source(store, Options(**options).axes, {}), options, progress)


def find_labels(store: PathOrUrl) -> list[str]:
    """Return the label images in an OME-Zarr image, well or plate, a bioformats2raw series, or SpatialData.

    Parameters
    ----------
    store
        A path or URL.

    Returns
    -------
    The path or URL of each, in the order of the metadata. For any other store, the list is empty.

    Raises
    ------
    InvalidFileError, StorageError
        If the store's metadata is corrupt, or cannot be read.

    Examples
    --------
    >>> from matchdown.io import stores
    >>> stores.find_labels("absent.zarr")
    []
    """
    _require_zarr_extra()
    from ._formats.ome_zarr.metadata import iter_label_images
    from ._storage.store_path import parse_store_path

    return list(map(str, iter_label_images(parse_store_path(store))))


def _require_zarr_extra() -> None:
    check_tensorstore_usable()
    for module in ("tensorstore", "tqdm"):
        require(module, "zarr")

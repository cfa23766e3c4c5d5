"""Loading the source maps of a command, each with its options for the library."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import click

from ..._arrays.axis_inference import infer_spatial_axes
from ..._options.declaration import Trait
from ..._options.levels import LevelSpec
from ..._options.schema import get_option_names
from ...io import LabelFile
from ...io._coco import Annotation, CocoIndex
from ...io._datasets.file_errors import wrap_file_errors
from ...io._datasets.joint_masks import JointMasks
from ...io._datasets.reader import DatasetReader, SourceFile
from ...io._formats import detect_format, get_stem
from ...io._stack import decode_stack, open_stack, sort_slices
from .._options.files import LoadSettings, ReadSettings
from .._options.groups import reject_options
from .._options.solver import SolverSettings
from .._output.errors import abort_on_error
from .._output.text import format_count
from .runner import Batch
from .search import FileSearch, resolve_links


class InputItem(NamedTuple):
    """The files of one source map: a single file or, with --stack or --joint, those of one directory."""

    path: Path
    relative_path: PurePosixPath
    sources: tuple[SourceFile, ...]

    def __str__(self) -> str:
        return str(self.path)


class LoadedMap(NamedTuple):
    file: LabelFile
    options: dict[str, Any]
    """The keyword arguments for `downsample`."""
    axis_description: str
    """Names the axes that the entries of a factor or a shape refer to."""
    joint_masks: JointMasks | None = None


class InputLoader:
    """Finds the items under IN, loads them, and owns the `Batch` that processes them."""

    def __init__(
        self,
        input_path: Path,
        solver_settings: SolverSettings,
        load_settings: LoadSettings,
        read_settings: ReadSettings,
        *,
        outputs_ids: bool = False,
    ) -> None:
        """`outputs_ids` means that the command writes RGB labels as integer ids, instead of as colors."""
        self.solver_settings = solver_settings
        self.load_settings = load_settings
        self._has_explicit_axes = read_settings.axes is not None
        self._groups_by_directory = load_settings.joint or load_settings.stack
        self._check_options(input_path)
        self.batch = Batch(
            read_settings,
            force_rgb_ids=bool(load_settings.coco),
            threshold=load_settings.threshold,
            check_rgb_encoding=outputs_ids or solver_settings.depends_on_id_values,
        )
        with abort_on_error(load_settings.coco):
            self.coco_index = CocoIndex(load_settings.coco) if load_settings.coco else None
        with abort_on_error(input_path):
            allow_lossy = load_settings.threshold is not None
            self.search = FileSearch(input_path, read_settings.globs, allow_lossy=allow_lossy)
            self.search.check_not_empty()
        self.batch.skip_counts = self.search.skip_counts
        self.input_paths = [load_settings.coco, *self.search.label_paths]
        self.items = self._group_sources(input_path, self.search.sources)

    def format_item_count(self, count: int) -> str:
        if self._groups_by_directory:
            return format_count(count, "directory", "directories")
        return format_count(count, "file")

    def find_annotation(self, item: InputItem) -> Annotation | None:
        return self.coco_index.find(item.path) if self.coco_index else None

    def load_item(
        self, item: InputItem, reader: DatasetReader, level_spec: LevelSpec, *, lazy: bool = False
    ) -> LoadedMap:
        """Read `item`. `level_spec` helps to infer its spatial axes. If `lazy`, slices are read on demand."""
        joint_masks = None
        if self.load_settings.stack:
            file = _read_stack(item, reader, lazy=lazy)
        elif self.load_settings.joint:
            joint_masks = _read_joint_masks(item, reader)
            file = joint_masks.to_label_file()
        else:
            file = reader.read(item.path)
        options = self.solver_settings.to_keywords(file)
        options["threads"] = reader.threads
        if annotation := self.find_annotation(item):
            options["background"] = (*options.get("background", (0,)), *annotation.crowds)
        axes = self._infer_axes(file, level_spec)
        if axes != file.axes:
            file = replace(file, axes=axes)
        axis_description = _describe_axes(file, detect_format(item.sources[0].path).reader)
        return LoadedMap(file, options | {"axes": axes}, axis_description, joint_masks)

    def _check_options(self, input_path: Path) -> None:
        if self.load_settings.joint:
            label_options = get_option_names(Trait.CONTAINS_LABELS)
            reject_options(
                "stack", "coco", "channel_axis", *label_options, reason="cannot be used with --joint"
            )
        if self.load_settings.stack:
            reject_options("coco", "channel_axis", reason="cannot be used with --stack")
        if self._groups_by_directory and not input_path.is_dir():
            flag = "--joint" if self.load_settings.joint else "--stack"
            raise click.UsageError(f"{flag} requires a directory as IN.")

    def _group_sources(self, input_path: Path, sources: Sequence[SourceFile]) -> list[InputItem]:
        if not self._groups_by_directory:
            return [InputItem(source.path, source.relative_path, (source,)) for source in sources]
        sources_by_directory = defaultdict[PurePosixPath, list[SourceFile]](list)
        for source in sources:
            sources_by_directory[source.relative_path.parent].append(source)
        root_name = PurePosixPath(resolve_links(input_path).name)
        return [
            InputItem(input_path / directory, directory if directory.name else root_name, tuple(members))
            for directory, members in sources_by_directory.items()
        ]

    def _infer_axes(self, file: LabelFile, level_spec: LevelSpec) -> tuple[int, ...] | None:
        """Return the spatial axes. `level_spec` is used only if `--axes` and the file specify none."""
        labels = file.labels
        axes = file.axes
        channel_axis = self.solver_settings.channel_axis
        if axes is None and 0 < len(file.axis_names) <= 3:
            axes = tuple(range(labels.ndim))
        if axes and channel_axis is not None and not self._has_explicit_axes:
            axes = tuple([axis for axis in axes if (axis - channel_axis) % labels.ndim])
        return infer_spatial_axes(labels.shape, labels.dtype, None, axes, channel_axis, level_spec)


def _read_stack(item: InputItem, reader: DatasetReader, *, lazy: bool) -> LabelFile:
    read_slices = open_stack if lazy else decode_stack
    file = read_slices(sort_slices(source.path for source in item.sources), reader.options)
    return replace(file, axes=reader.options.axes or file.axes)


def _read_joint_masks(item: InputItem, reader: DatasetReader) -> JointMasks:
    joint_masks = None
    for source in item.sources:
        file = reader.read(source.path)
        joint_masks = joint_masks or JointMasks(file)
        with wrap_file_errors(source.path):
            joint_masks.add_mask(get_stem(source.relative_path.name), file)
    assert joint_masks
    return joint_masks


def _describe_axes(file: LabelFile, library_name: str) -> str:
    names = file.axis_names or "".join(map(str, range(file.labels.ndim)))
    spatial_names = names if file.axes is None else "".join([names[axis] for axis in file.axes])
    all_axes_text = "" if spatial_names == names else f" of {', '.join(names)}"
    return f"{', '.join(spatial_names)}{all_axes_text}, as {library_name} reads them"

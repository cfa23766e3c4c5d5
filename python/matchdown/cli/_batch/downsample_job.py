"""The batch job of `matchdown downsample` and `matchdown pyramid`: from label files to target files."""

from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import click

from ..._api.compare import get_method_options
from ..._options.declaration import Trait
from ..._options.schema import get_option_names
from ..._report import Record, sum_records
from ...errors import OutputExistsError, ResumeError
from ...io._coco import TargetAnnotation
from ...io._datasets.file_errors import FileError, wrap_file_errors
from ...io._datasets.reader import DatasetReader
from ...io._formats import encode_files, encode_pyramid, get_stem, get_target_name, list_dropped_metadata
from ...io._sidecars import remove_stale_sidecars
from .._options.files import LoadSettings, ReadSettings, WriteSettings
from .._options.groups import reject_options
from .._options.resolution import Resolution, make_level_spec
from .._options.solver import SOLVER_FLAGS, SolverSettings
from .._output.csv_table import CsvTable, Rows
from .._output.errors import abort_on_error
from .._output.summary import format_summary
from .destinations import Destination, OutputDirectory, format_dropped_metadata
from .grids import GridResolver
from .loader import InputItem, InputLoader, LoadedMap
from .targets import Target, compute_targets, resample_target
from .tiff_pyramid import apply_store_defaults, choose_default_levels, fit_levels_to_extent
from .writer import ContentMismatchError, OutputWriter

type ItemStatus = Literal["written", "unchanged", "resumed"]


class ItemResult(NamedTuple):
    status: ItemStatus
    records: dict[Resolution, Record]
    """The record of each level. Empty if the item was resumed."""
    annotations: list[TargetAnnotation]
    """A COCO annotation for each level. Empty without --coco."""
    rows: dict[Resolution, Rows]
    """The table rows of each level. Empty without --table."""


class JobResult(NamedTuple):
    run_record: Record
    level_records: list[Record]
    lines: list[str]
    """The same results as text."""


class DownsampleJob:
    def __init__(
        self,
        input_path: Path,
        output: Destination,
        levels: list[Resolution],
        write_settings: WriteSettings,
        solver_settings: SolverSettings,
        load_settings: LoadSettings,
        read_settings: ReadSettings,
        *,
        table_path: Path | None,
        is_pyramid: bool,
    ) -> None:
        """Validate the options and the output paths, and find the inputs.

        If `is_pyramid`, an `output` directory receives a subdirectory for each level, and an `output` file
        receives the source and all levels. Only in that last case may `levels` be empty, for the defaults.
        """
        _check_write_settings(write_settings)
        self._output_path = output.path
        self._levels = levels
        self._is_pyramid = is_pyramid
        self._is_single_file_pyramid = is_pyramid and output.is_file
        self._destinations = [output]
        if is_pyramid and not output.is_file:
            self._destinations = [Destination(output.path / level.value_text) for level in levels]
        self._write_settings = write_settings
        self._loader = loader = InputLoader(
            input_path,
            solver_settings,
            load_settings,
            read_settings,
            outputs_ids=bool(write_settings.extension),
        )
        self.batch = loader.batch
        settings = _make_manifest_settings(write_settings, solver_settings, load_settings, read_settings)
        self._directories = [
            OutputDirectory(destination.path, input_path, loader.search, vars(level) | settings)
            for level, destination in zip(levels, self._destinations, strict=False)
            if not destination.is_file
        ]
        self._name_counts = Counter(name for item in loader.items for name in self._get_output_names(item))
        if not self._directories and (target_count := self._name_counts.total()) > 1:
            raise click.UsageError(
                f"{output.path} names a file, but {target_count:,} targets need a directory."
            )
        self._grid_resolver = None if is_pyramid else GridResolver(levels[0], loader)
        input_paths = [*loader.input_paths, *(self._grid_resolver.input_paths if self._grid_resolver else ())]
        self._writer = OutputWriter(input_paths, write_settings.overwrite, loader.search.contains_path)
        self._table = table_path and CsvTable(table_path, input_paths, overwrite=write_settings.overwrite)
        # A list, because `can_resume` must validate every directory.
        is_resumable = [write_settings.resume and directory.can_resume() for directory in self._directories]
        self._can_skip_existing = bool(is_resumable) and all(is_resumable)

    def run(self) -> JobResult:
        """Write the targets, and any COCO indexes and table."""
        results = self._process_items()
        status_counts = Counter(result.status for result in results)
        lines = self._format_status_counts(status_counts) + self._write_coco_indexes(results)
        records_by_level: dict[Resolution, list[Record]] = {level: [] for level in self._levels}
        for result in results:
            for level, record in result.records.items():
                records_by_level.setdefault(level, []).append(record)
        sums_by_level = {
            str(level): level.keywords | sum_records(records) for level, records in records_by_level.items()
        }
        if status_counts["written"] or status_counts["unchanged"]:
            lines += format_dropped_metadata(list(chain.from_iterable(records_by_level.values())))
            lines += format_summary(sums_by_level)
            if self._should_suggest_intact(sums_by_level):
                lines += ["", "--intact would merge and break fewer objects."]
        lines += self._write_table(results)
        run_record: Record = {"method": self._write_settings.method}
        run_record |= {f"n_{status}": status_counts[status] for status in get_args(ItemStatus.__value__)}
        return JobResult(run_record, list(sums_by_level.values()), lines)

    def _format_status_counts(self, status_counts: Counter[ItemStatus]) -> list[str]:
        format_item_count = self._loader.format_item_count
        lines = [
            f"Wrote the targets of {format_item_count(status_counts['written'])} to {self._output_path}."
        ]
        if status_counts["unchanged"]:
            lines.append(f"The targets of {format_item_count(status_counts['unchanged'])} were up to date.")
        if status_counts["resumed"]:
            lines.append(
                f"Resumed after {format_item_count(status_counts['resumed'])}, which the counts exclude."
            )
        return lines

    def _should_suggest_intact(self, sums_by_level: dict[str, Record]) -> bool:
        if self._write_settings.method != "matchdown" or self._loader.solver_settings.values["intact"]:
            return False
        return any(sums["n_merged"] or sums["n_fragments"] for sums in sums_by_level.values())

    def _process_items(self) -> list[ItemResult]:
        items = self._loader.items
        results: dict[InputItem, ItemResult] = {}
        # To resume without a matching manifest, verify the existing outputs before writing any new one.
        items_to_verify: set[InputItem] = set()
        if self._write_settings.resume and not self._can_skip_existing:
            items_to_verify = {
                item
                for item in items
                if any(path.exists() for paths in self._get_output_paths(item) for path in paths)
            }
        first_items = [item for item in items if item in items_to_verify]
        remaining_items = [item for item in items if item not in items_to_verify]
        self.batch.run_tasks(first_items, self._process_item, results.__setitem__)
        self.batch.run_tasks(remaining_items, self._process_item, results.__setitem__)
        for directory in self._directories:
            directory.finish_run()
        return [results[item] for item in items if item in results]

    def _get_output_names(self, item: InputItem) -> list[str]:
        """Return the relative paths of the targets of `item`: one, or with --joint one for each mask."""
        extension = self._write_settings.extension
        if self._loader.load_settings.stack:
            return [f"{item.relative_path}.{extension or 'tif'}"]
        names = [str(source.relative_path) for source in item.sources]
        return [f"{get_stem(name)}.{extension}" if extension else get_target_name(name) for name in names]

    def _get_output_paths(self, item: InputItem) -> list[list[Path]]:
        """Return, for each level, the paths of the targets of `item`."""
        names = self._get_output_names(item)
        return [[path if is_file else path / name for name in names] for path, is_file in self._destinations]

    def _process_item(self, item: InputItem, reader: DatasetReader) -> ItemResult:
        names = self._get_output_names(item)
        paths_by_level = self._get_output_paths(item)
        if duplicates := [name for name in names if self._name_counts[name] > 1]:
            raise OutputExistsError(
                f"another input would also be written to {duplicates[0]}: select one with --glob",
                path=item.path,
            )
        # A list, because `check_exists` must validate every path.
        existence_flags = [self._writer.check_exists(path) for paths in paths_by_level for path in paths]
        annotation = self._loader.find_annotation(item)
        coco_file_name = names[0] if self._directories else self._output_path.name
        if self._can_skip_existing and all(existence_flags):
            if not annotation:
                return ItemResult("resumed", {}, [], {})
            target_reader = reader.with_options(threshold=None, grey_ids=True)
            annotations = [
                annotation.describe_target(target_reader.read(paths[0]).labels, coco_file_name)
                for paths in paths_by_level
            ]
            return ItemResult("resumed", {}, annotations, {})

        source = self._loader.load_item(item, reader, make_level_spec(self._levels))
        self._writer.register_inputs(source.file.parts)
        targets = self._compute_targets(item, source)
        first_paths = [paths[0] for paths in paths_by_level]
        if self._is_single_file_pyramid:
            first_paths *= len(targets)
        records = {
            level: {"input": str(item), "output": str(path.parent if source.joint_masks else path)}
            | target.record
            | {"dropped_metadata": list_dropped_metadata(target.file, path)}
            for (level, target), path in zip(targets.items(), first_paths, strict=True)
        }
        files = [target.file for target in targets.values()]
        annotations = [
            annotation.describe_target(file.labels, coco_file_name) for file in files if annotation
        ]
        rows = {level: target.rows for level, target in targets.items() if target.rows}
        has_changed = self._write_targets(
            self._encode_targets(source, list(targets.values()), paths_by_level)
        )
        return ItemResult("written" if has_changed else "unchanged", records, annotations, rows)

    def _compute_targets(self, item: InputItem, source: LoadedMap) -> dict[Resolution, Target]:
        levels = solved_levels = self._levels or choose_default_levels(source.file)
        include_rows = bool(self._table)
        if self._is_single_file_pyramid:
            source = apply_store_defaults(source)
            solved_levels = fit_levels_to_extent(source.file, levels)
        if self._grid_resolver:
            grid_keywords = self._grid_resolver.resolve(item, source)
            if levels[0].is_physical:
                return {levels[0]: resample_target(source, grid_keywords, include_rows=include_rows)}
        targets = compute_targets(
            source, solved_levels, self._write_settings.method, include_rows=include_rows
        )
        return dict(zip(levels, targets, strict=True))

    def _encode_targets(
        self, source: LoadedMap, targets: list[Target], paths_by_level: list[list[Path]]
    ) -> dict[Path, bytes]:
        if self._is_single_file_pyramid:
            return encode_pyramid(source.file, [target.file for target in targets], self._output_path)
        contents: dict[Path, bytes] = {}
        for target, paths in zip(targets, paths_by_level, strict=True):
            for mask_index, path in enumerate(paths):
                file = (
                    target.extract_mask(source.joint_masks, mask_index) if source.joint_masks else target.file
                )
                contents |= encode_files(file, path)
        return contents

    def _write_targets(self, contents: dict[Path, bytes]) -> bool:
        """Return whether any file changed. With --resume, an output with other content aborts the run."""
        try:
            with self.batch.write_barrier:
                for directory in self._directories:
                    directory.prepare_for_write()
                has_changed = self._writer.write_files(contents)
                if has_changed and self._write_settings.overwrite:
                    remove_stale_sidecars(contents)
                return has_changed
        except ContentMismatchError as error:
            if not self._write_settings.resume:
                raise
            with abort_on_error(error.path):
                raise ResumeError(
                    "was made with other settings or from another source, so the run cannot be resumed: "
                    "pass --overwrite instead of --resume, or choose another output",
                    path=error.path,
                ) from error

    def _write_table(self, results: list[ItemResult]) -> list[str]:
        """Write the file of --table, and return the lines to print about it."""
        if not self._table:
            return []
        for result in results:
            for level, rows in result.rows.items():
                level_column = {"level": level.value_text} if self._is_pyramid else {}
                self._table.add_rows({"file": result.records[level]["input"]} | level_column, rows)
        return self._table.write()

    def _write_coco_indexes(self, results: list[ItemResult]) -> list[str]:
        """Write a COCO index for each level, and return the lines to print about it."""
        if not (coco_index := self._loader.coco_index):
            return []
        if self.batch.failures:
            return ["Wrote no COCO JSON, as it would lack the files that failed."]
        contents = {
            destination.coco_index_path: coco_index.encode([result.annotations[index] for result in results])
            for index, destination in enumerate(self._destinations)
        }
        try:
            with wrap_file_errors(self._output_path):
                self._writer.write_files(contents)
        except FileError as error:
            self.batch.record_failure(error)
            return []
        return [f"The COCO JSON is {', '.join(map(str, contents))}."]


def _check_write_settings(write_settings: WriteSettings) -> None:
    if write_settings.resume and write_settings.overwrite:
        raise click.UsageError("Pass --resume to keep existing outputs, or --overwrite, not both.")
    if write_settings.resume:
        reject_options("table_path", reason="cannot be used with --resume, which skips the finished inputs")
    # The options that define regions affect the summary, so they are accepted with any method.
    effective_names = {*get_method_options(write_settings.method), *get_option_names(Trait.DEFINES_REGIONS)}
    reject_options(
        *SOLVER_FLAGS.keys() - effective_names,
        reason=f"would change nothing in the targets of --method {write_settings.method}",
    )


def _make_manifest_settings(
    write_settings: WriteSettings,
    solver_settings: SolverSettings,
    load_settings: LoadSettings,
    read_settings: ReadSettings,
) -> dict[str, Any]:
    """Return the options that affect the targets, under their keys in the run manifest."""
    return {
        "method": write_settings.method,
        **solver_settings.values,
        "coco": load_settings.coco,
        "threshold": load_settings.threshold,
        "joint": load_settings.joint,
        "stack": load_settings.stack,
        "axes": read_settings.axes,
        "key": read_settings.key,
        "rgb_ids": read_settings.rgb_ids,
        "grey_ids": read_settings.grey_ids,
    }

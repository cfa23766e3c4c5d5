"""The batch job of `matchdown compare`: what each method loses of each input."""

from typing import Any, NamedTuple

from ..._api.compare import MAIN_METHODS, compare, make_area_options
from ..._options.schema import Options
from ..._report import (
    Record,
    Report,
    Totals,
    audit_majority_on_grid,
    audit_target_on_grid,
    make_totals_record,
)
from ..._resample import ResampleReport, sample_nearest
from ...io._datasets.reader import DatasetReader
from .._options.resolution import SpatialResolution, make_level_spec
from .._output.csv_table import CsvTable, Rows, make_region_rows
from .._output.geometry import make_geometry_record
from .grids import GridResolver
from .loader import InputItem, InputLoader, LoadedMap
from .targets import make_source_record, solve_on_grid


class ItemComparison(NamedTuple):
    record: Record
    totals_by_method: dict[str, Totals]
    rows: Rows | None


class ComparisonJob:
    def __init__(self, loader: InputLoader, resolution: SpatialResolution, methods: list[str]) -> None:
        """`methods` include `MAIN_METHODS`, and no others if the grid is defined in physical space."""
        self.loader = loader
        self.resolution = resolution
        self.totals = dict.fromkeys(methods, Totals())
        self.records: dict[InputItem, Record] = {}
        """The record of each item's MatchDown target, which includes the counts of majority pooling."""
        self.totals_by_item: dict[InputItem, dict[str, Totals]] = {}
        self._grids = GridResolver(resolution, loader)
        self.input_paths = [*loader.input_paths, *self._grids.input_paths]

    def run(self, table: CsvTable | None) -> None:
        """Compare the methods on every item, and add the rows of its regions to `table`."""

        def compare_item(item: InputItem, reader: DatasetReader) -> ItemComparison:
            return self._compare_item(item, reader, include_rows=table is not None)

        def add_result(item: InputItem, result: ItemComparison) -> None:
            self.records[item] = result.record
            self.totals_by_item[item] = result.totals_by_method
            for method, totals in result.totals_by_method.items():
                self.totals[method] += totals
            if table and result.rows:
                table.add_rows({"file": str(item)}, result.rows)

        self.loader.batch.run_tasks(self.loader.items, compare_item, add_result)

    def compute_reports(
        self, item: InputItem, reader: DatasetReader, methods: tuple[str, ...] = MAIN_METHODS
    ) -> tuple[LoadedMap, dict[str, Report]]:
        """Load `item`, and return it with the report of each of `methods`."""
        source = self.loader.load_item(item, reader, make_level_spec([self.resolution]))
        if self.resolution.is_physical:
            return source, _compare_on_grid(source, self._grids.resolve(item, source))
        return source, compare(
            source.file.labels, methods=methods, **self.resolution.keywords, **source.options
        )

    def build_document(self) -> dict[str, Any]:
        return self.resolution.keywords | {
            "axes": list(dict.fromkeys(record["axes"] for record in self.records.values())),
            "methods": {method: make_totals_record(totals) for method, totals in self.totals.items()},
            "files": [
                {
                    "input": str(item),
                    "n_lost": {method: totals.n_lost for method, totals in self.totals_by_item[item].items()},
                    "matchdown": self.records[item],
                }
                for item in sorted(self.records)
            ],
        }

    def _compare_item(self, item: InputItem, reader: DatasetReader, *, include_rows: bool) -> ItemComparison:
        methods = tuple(self.totals)
        source, reports = self.compute_reports(item, reader, methods)
        report = reports["matchdown"]
        if isinstance(report, ResampleReport):
            target_file = report.image
        else:
            target_file = source.file.with_target(report.target, **self.resolution.keywords)
        record = {"input": str(item)} | make_source_record(source, report, reports["majority"])
        record |= make_geometry_record(source.file, target_file)
        rows = _make_rows(source, reports) if include_rows else None
        # `pop` releases each report once it is summed, because its tables can be large.
        return ItemComparison(record, {method: Totals.of(reports.pop(method)) for method in methods}, rows)


def _compare_on_grid(source: LoadedMap, grid_keywords: dict[str, Any]) -> dict[str, Report]:
    """Return the reports of `MAIN_METHODS` on a grid in physical space."""
    report = solve_on_grid(source, grid_keywords)
    area_options = make_area_options(Options(**source.options))._asdict()
    options = {name: value for name, value in source.options.items() if name != "axes"}
    return {
        "nearest_exact": audit_target_on_grid(
            report, sample_nearest(source.file, **grid_keywords, **options)
        ),
        "majority": audit_majority_on_grid(report),
        "matchdown": report,
        "matchdown_area": solve_on_grid(source._replace(options=area_options), grid_keywords),
    }


def _make_rows(source: LoadedMap, reports: dict[str, Report]) -> Rows:
    """Return the rows of MatchDown's target, with two more columns for each other main method."""
    return dict(make_region_rows(source, reports["matchdown"])) | {
        f"{name}_by_{method}": reports[method].regions[name]
        for method in MAIN_METHODS
        if method != "matchdown"
        for name in ("kept", "target_area")
    }

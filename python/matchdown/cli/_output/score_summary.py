"""The output of `matchdown score`, as a JSON document or as text."""

import dataclasses
import math
from typing import Any

from ...io._datasets.score_options import SURFACE_SECTIONS
from ...io._datasets.score_totals import PER_CLASS_METRICS, SECTIONS, Aggregation, ScoreTotals
from ...io._datasets.scoring import DatasetScorer, PairScores
from ...metrics._classes import SparseConfusionMatrix
from .csv_table import CsvTable, make_centroid_columns
from .text import LINE_WIDTH, format_count, format_split_table

# With more classes, the class table is printed only with --classes, and the confusion matrix only as JSON.
MAX_PRINTED_CLASSES = 12
# The limits on the classes of a confusion matrix in JSON. Instance maps can have far more ids.
MAX_DEFAULT_CONFUSION_CLASSES = 256
MAX_REQUESTED_CONFUSION_CLASSES = 4096


class ScoreSummary:
    def __init__(self, scorer: DatasetScorer, requested_sections: tuple[str, ...]) -> None:
        """`requested_sections` are those whose flags were passed. They are reported in more detail."""
        self._scorer = scorer
        self._options = scorer.options
        self._requested_sections = requested_sections
        self._classes_requested = "classes" in requested_sections
        self._results = sorted(scorer.results.items())
        self._images = [image for _, result in self._results for image in result.images]

    def build_document(self) -> dict[str, Any]:
        files = [
            {"truth": str(pair.truth), "pred": str(pair.pred), **self._build_file_record(result)}
            for pair, result in self._results
        ]
        if not self._images:
            return {"files": files}
        totals = ScoreTotals(self._images, self._options)
        document = (
            _build_panoptic_columns(totals) if self._scorer.coco_indexes else self._build_totals(totals)
        )
        return document | {"files": files}

    def format_lines(self) -> list[str]:
        image_count = format_count(len(self._images), "image")
        lines = [f"Scored {image_count} from {format_count(len(self._results), 'pair')} of files."]
        if not self._images:
            return lines
        totals = ScoreTotals(self._images, self._options)
        if self._scorer.coco_indexes:
            table = _format_indented_table(_build_metric_rows(_build_panoptic_columns(totals)))
            return [*lines, "", "Ids as segments of the categories in the COCO indexes", *table]
        for section in totals.sections:
            lines += ["", SECTIONS[section].heading, *self._format_section(section, totals)]
        if not self._requested_sections:
            lines += [
                "",
                "Choose what suits your maps: --classes, --surfaces, --objects, --neurons or --foreground.",
            ]
        return lines

    def add_object_rows(self, table: CsvTable) -> None:
        for pair, result in self._results:
            for map_index, image in enumerate(result.images):
                rows = dict(image.object_rows or {})
                centroids = rows.pop("centroid")
                table.add_rows(
                    {"truth_file": str(pair.truth), "pred_file": str(pair.pred)},
                    {"map": [map_index] * len(centroids), **rows, **make_centroid_columns(centroids)},
                )

    def _build_file_record(self, result: PairScores) -> dict[str, Any]:
        if not result.images:
            return {}
        totals = ScoreTotals(result.images, self._options)
        if self._scorer.coco_indexes:
            return dict(totals.datasets["panoptic"].pooled.as_dict())
        record: dict[str, Any] = totals.get_metrics("pooled")
        if self._options.has_surfaces:
            record["spacing"] = result.spacing
        # Class records are omitted by default, because they would list every object of an instance map.
        if self._classes_requested or self._options.groups or "surfaces" in totals.sections:
            record |= totals.build_class_records()
        return record

    def _build_totals(self, totals: ScoreTotals) -> dict[str, Any]:
        scorer = self._scorer
        document: dict[str, Any] = {
            "sections": {
                name: {"heading": SECTIONS[name].heading, "figures": SECTIONS[name].metric_names}
                for name in totals.sections
            },
            "pooled": totals.get_metrics("pooled"),
            "mean": totals.get_metrics("mean"),
            "n_undefined": totals.get_metrics("skipped"),
        }
        if PER_CLASS_METRICS.keys() & totals.datasets.keys():
            document |= totals.build_class_records()
        if "classes" in totals.sections:
            matrix = totals.confusion
            limit = (
                MAX_REQUESTED_CONFUSION_CLASSES if self._classes_requested else MAX_DEFAULT_CONFUSION_CLASSES
            )
            document["confusion"] = None
            if len(matrix.ids) <= limit:
                document["confusion"] = {"labels": matrix.list_labels(), "matrix": matrix.to_dense().tolist()}
        if self._options.has_surfaces:
            document["unit"] = "mm" if scorer.has_spacing else "pixel"
            document["tolerance"] = self._options.tolerance
        if (
            "objects" in totals.datasets
            and scorer.mask_flags
            and (counts := totals.datasets["objects"].counts)
        ):
            split_truth, split_pred = scorer.get_component_flags(scorer.mask_flags)
            document["counts"] = dataclasses.asdict(counts)
            document["components"] = {"truth": split_truth, "pred": split_pred}
        return document

    def _format_section(self, section: str, totals: ScoreTotals) -> list[str]:
        aggregations: list[Aggregation] = ["pooled", "mean"] if totals.image_count > 1 else ["pooled"]
        rows = _build_metric_rows({name: totals.get_metrics(name, [section]) for name in aggregations})
        if section == "objects" and totals.image_count > 1 and (counts := totals.datasets["objects"].counts):
            rows.append(["count_error", "", _format_number(counts.count_error)])
        format_notes = (
            self._format_surface_notes if section in SURFACE_SECTIONS else self._format_object_notes
        )
        notes = format_notes(section)
        lines = [*[f"  {note}" for note in notes], *_format_indented_table(rows)]
        if section in PER_CLASS_METRICS:
            only_groups = section == "classes" and not (
                self._classes_requested or len(totals.confusion.ids) <= MAX_PRINTED_CLASSES
            )
            lines += _format_class_table(section, totals, only_groups=only_groups)
        if section == "classes" and self._classes_requested:
            lines += ["", *_format_confusion_matrix(totals.confusion)]
        return lines

    def _format_surface_notes(self, section: str) -> list[str]:
        """Describe the unit and the tolerance of the surface metrics."""
        has_spacing = self._scorer.has_spacing
        spacings = {result.spacing for _, result in self._results}
        if not has_spacing:
            unit_note = "In pixels, as the files have no spacing. --spacing gives one."
        elif len(spacings) == 1:
            unit_note = (
                f"In mm, at a spacing of {' x '.join(f'{step:.4g}' for step in spacings.pop() or ())}."
            )
        else:
            unit_note = "In mm, at the spacing of each file."
        tolerance = "a pixel's longest side"
        if self._options.tolerance is not None:
            tolerance = f"{self._options.tolerance:g} {'mm' if has_spacing else 'pixels'}"
        scope_note = "Unmatched objects count only in fp and fn."
        if section == "surfaces":
            scope_note = "HD95 is infinite where only one map has the class."
        return [unit_note, f"Surfaces agree within {tolerance}. {scope_note}"]

    def _format_object_notes(self, section: str) -> list[str]:
        """Describe the match criterion and, in the first section that uses objects, their definition."""
        options = self._options
        mask_flags = self._scorer.mask_flags
        notes = []
        if section == "objects":
            comparison = "above" if options.strict else "of at least"
            notes.append(f"Objects match at an IoU {comparison} {options.iou_threshold}.")
        is_first_section = section == "objects" or (
            section == "neurons" and "objects" not in options.sections
        )
        if is_first_section and mask_flags and any(flags := self._scorer.get_component_flags(mask_flags)):
            maps = "both maps" if all(flags) else "the truth" if flags[0] else "the prediction"
            connectivity = (
                "corners" if options.connectivity is None else f"connectivity {options.connectivity}"
            )
            reason = "" if options.regions else " A binary mask has no ids for them."
            notes.append(f"In {maps}, objects are connected components, by {connectivity}.{reason}")
        return notes


def _build_panoptic_columns(totals: ScoreTotals) -> dict[str, Any]:
    quality = totals.datasets["panoptic"].pooled
    return {"pooled": quality.as_dict(), "things": quality.things.as_dict(), "stuff": quality.stuff.as_dict()}


def _format_class_table(score_field: str, totals: ScoreTotals, *, only_groups: bool) -> list[str]:
    table = totals.build_class_table(score_field, only_groups=only_groups)
    if not table:
        return []
    # For a single image, these columns duplicate `dice` and `hd95`.
    redundant_columns = () if totals.image_count > 1 else ("dice_by_image", "finite_hd95")
    column_names = [name for name in next(iter(table.values())) if name not in redundant_columns]
    rows = [
        [str(key), *[_format_number(row[name], 1 if "volume" in name else 4) for name in column_names]]
        for key, row in table.items()
    ]
    return ["", *_format_indented_table([["class", *column_names], *rows])]


def _format_confusion_matrix(matrix: SparseConfusionMatrix) -> list[str]:
    labels = list(map(str, matrix.list_labels()))
    if len(labels) > MAX_REQUESTED_CONFUSION_CLASSES:
        return [f"  {len(labels):,} classes are too many for a confusion matrix."]
    if len(labels) > MAX_PRINTED_CLASSES:
        return [f"  The confusion matrix of these {len(labels):,} classes is in --json."]
    rows = [
        [label, *map(_format_number, row)]
        for label, row in zip(labels, matrix.to_dense().tolist(), strict=True)
    ]
    return _format_indented_table([["true \\ predicted", *labels], *rows])


def _build_metric_rows(columns: dict[str, dict[str, float]]) -> list[list[str]]:
    """Return a row for each metric, after a header row if there are several `columns`."""
    rows = [
        [name, *[_format_number(column[name]) for column in columns.values()]] for name in columns["pooled"]
    ]
    return [["", *columns], *rows] if len(columns) > 1 else rows


def _format_indented_table(rows: list[list[str]]) -> list[str]:
    return [f"  {line}".rstrip() for line in format_split_table(rows, width=LINE_WIDTH - 2)]


def _format_number(value: float, decimals: int = 4) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "-"
    # Small values, such as micrometers expressed in mm, keep four significant digits.
    if 0 < value < 10 ** (1 - decimals):
        return f"{value:.4g}"
    # A score just below 1 must not be rounded up to 1.0000.
    return f"{min(value, 0.9999) if value < 1 else value:,.{decimals}f}"

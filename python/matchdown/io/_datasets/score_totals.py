"""Aggregating the scores of several images."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from ... import metrics
from ...metrics._classes import SparseConfusionMatrix
from ...metrics._evaluate import METRIC_GROUPS
from ...metrics._results import Result, compute_nested_mean
from .score_options import ScoreOptions
from .scoring import ImageScores

# A field of `metrics.Dataset`.
type Aggregation = Literal["pooled", "mean", "skipped"]
# Metric values by class id or group name.
type ClassTable = dict[int | str, dict[str, float]]


class Section(NamedTuple):
    """Metrics that interpret label ids in the same way."""

    score_field: str
    """The field of `ImageScores` that holds the metrics."""
    heading: str
    metric_names: Sequence[str]


SECTIONS = {
    name: Section("classes" if name == "classes" else "objects", heading, metric_names)
    for name, (heading, metric_names) in METRIC_GROUPS.items()
}
SECTIONS["surfaces"] = Section(
    "surfaces",
    "Ids as classes, by their surfaces (all but class 0)",
    ("mean_hd95", "mean_finite_hd95", "n_infinite", "mean_surface_dice"),
)
SECTIONS["object_surfaces"] = Section(
    "object_surfaces",
    "Ids as objects, by the surfaces of matched pairs",
    ("n_matched", "mean_hd95", "mean_surface_dice"),
)
# The metrics that have a value for each class, by field of `ImageScores`.
PER_CLASS_METRICS = {
    "classes": ("dice", "iou", "recall", "true_pixels", "pred_pixels"),
    "surfaces": ("hd95", "finite_hd95", "surface_dice", "true_volume", "pred_volume"),
}


class ScoreTotals:
    """The pooled and mean scores of one or more images."""

    def __init__(self, images: list[ImageScores], options: ScoreOptions) -> None:
        self.sections = options.sections
        self._groups = options.groups
        self.image_count = len(images)
        self.datasets: dict[str, metrics.Dataset[Any]] = {
            score_field: metrics.pool(scores)
            for score_field, scores in zip(ImageScores._fields, zip(*images, strict=True), strict=True)
            if isinstance(scores[0], Result)
        }

    def get_metrics(
        self, aggregation: Aggregation, sections: Iterable[str] | None = None
    ) -> dict[str, float]:
        """Return the scalar metrics of `sections`, which default to all computed sections."""
        values: dict[str, float] = {}
        for section_name in sections or self.sections:
            section = SECTIONS[section_name]
            scores = getattr(self.datasets[section.score_field], aggregation)
            for name in section.metric_names:
                values[name] = scores[name] if aggregation == "skipped" else getattr(scores, name)
        return values

    @property
    def confusion(self) -> SparseConfusionMatrix:
        """The pooled matrix of the section "classes"."""
        matrix: SparseConfusionMatrix = self.datasets["classes"].pooled._sparse_matrix
        return matrix

    def build_class_table(self, score_field: str, *, only_groups: bool = False) -> ClassTable:
        """Return the `PER_CLASS_METRICS` of `score_field`, with a row for each class and group.

        `only_groups` omits the classes of the field "classes".
        """
        dataset = self.datasets[score_field]
        pooled = dataset.pooled
        if score_field == "classes":
            pooled = pooled.expand(self._groups, only_groups=only_groups)
        columns = {name: getattr(pooled, name) for name in PER_CLASS_METRICS[score_field]}
        if score_field == "classes":
            columns["dice_by_image"] = pooled.dice
            if self.image_count > 1 and pooled.dice:
                image_dice = [
                    image.expand(self._groups, only_groups=only_groups).dice for image in dataset.images
                ]
                columns["dice_by_image"] = compute_nested_mean(image_dice, pooled.dice)
        row_keys = next(iter(columns.values()))
        return {key: {name: column[key] for name, column in columns.items()} for key in row_keys}

    def build_class_records(self) -> dict[str, Any]:
        """Merge all class tables into one JSON record for each class and group."""
        rows: ClassTable = {}
        for score_field in PER_CLASS_METRICS:
            if score_field in self.datasets:
                for key, row in self.build_class_table(score_field).items():
                    rows.setdefault(key, {}).update(row)
        return {
            "classes": [{"label": key, **row} for key, row in rows.items() if not isinstance(key, str)],
            "groups": [{"name": key, **row} for key, row in rows.items() if isinstance(key, str)],
        }

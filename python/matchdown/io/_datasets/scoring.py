"""Computing the metrics of pairs of label files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ... import metrics
from ..._api.full_size import label_regions
from ..._arrays.pixels import as_ids, find_sole_label, mask_labels
from ..._messages import Argument, Message
from ..._typing import Array
from ...metrics._classes import CompactClassScores, compute_confusion
from ...metrics._object_table import ObjectMatching, ObjectSurfaces
from .._coco import CocoIndex
from .._file import LabelFile
from .alignment import align_prediction, get_common_spatial_axes, match_axis_order
from .colors import resolve_label_ids
from .file_errors import FileError, wrap_file_errors
from .pairing import FilePair
from .palettes import check_palette_order
from .reader import DatasetReader, SourceFile
from .score_options import CLASS_SECTIONS, ScoreOptions

# The sentinel for ignored pixels in a map of component ids.
IGNORED_COMPONENT_ID = -(2**63)
# The conventional foreground values of binary masks: true, and white in 8 bits, 16 bits and RGB.
MASK_FOREGROUND_VALUES = {1, 255, 65535, 0xFFFFFF}

# The only nonzero label of the truth and of the prediction: 0 if there is none, None if there are several.
type SoleLabels = tuple[int | None, int | None]


class BatchRunner(Protocol):
    """Runs a task for each item, and records failures instead of raising them."""

    def run_tasks[Item, Result](
        self,
        items: Sequence[Item],
        task: Callable[[Item, DatasetReader], Result],
        on_result: Callable[[Item, Result], None],
    ) -> None: ...

    def record_failure(self, error: FileError) -> None: ...


class MaskFlags(NamedTuple):
    truth_is_binary: bool = False
    pred_is_binary: bool = False
    is_single_class: bool = False
    """Whether all nonzero labels are in `MASK_FOREGROUND_VALUES`, and therefore denote the same class."""

    @classmethod
    def from_sole_labels(cls, sole_labels: Sequence[SoleLabels]) -> MaskFlags:
        truth_labels = {truth_label for truth_label, _ in sole_labels} - {0}
        pred_labels = {pred_label for _, pred_label in sole_labels} - {0}
        is_single_class = truth_labels | pred_labels <= MASK_FOREGROUND_VALUES
        return cls(_is_binary(truth_labels), _is_binary(pred_labels), is_single_class)


class ImageScores(NamedTuple):
    """The scores of one map. A field is None if its metrics were not requested."""

    classes: CompactClassScores | None = None
    surfaces: metrics.SurfaceScores | None = None
    objects: metrics.Scores | None = None
    object_surfaces: ObjectSurfaces | None = None
    panoptic: metrics.PanopticQuality | None = None
    object_rows: dict[str, Array] | None = None
    """The result of `ObjectMatching.make_rows`."""


class PairScores(NamedTuple):
    images: list[ImageScores]
    """One entry for each time point and channel."""
    sole_labels: SoleLabels = (None, None)
    mask_flags: MaskFlags = MaskFlags()
    """The flags with which `images` were computed."""
    spacing: tuple[float, ...] | None = None
    """In millimeters."""


class DatasetScorer:
    def __init__(self, options: ScoreOptions, coco_indexes: Sequence[CocoIndex] = ()) -> None:
        """With `coco_indexes`, of the truth and of the predictions, only panoptic quality is computed."""
        self.options = options
        self.coco_indexes = coco_indexes
        self.results: dict[FilePair, PairScores] = {}
        self.mask_flags: MaskFlags | None = None

    @property
    def has_spacing(self) -> bool:
        return any(result.spacing for result in self.results.values())

    def score_pairs(self, runner: BatchRunner, pairs: Sequence[FilePair]) -> None:
        """Score `pairs`, and store the scores in `results`.

        `MaskFlags` are a property of the whole dataset, because one class or instance map can have a single
        label by chance. The first pass infers them for each pair, and the second pass rescores the pairs
        whose flags differ from the dataset's.
        """
        runner.run_tasks(pairs, self._score_pair, self.results.__setitem__)
        self.mask_flags = MaskFlags.from_sole_labels([result.sole_labels for result in self.results.values()])
        stale_pairs = [pair for pair, result in self.results.items() if result.mask_flags != self.mask_flags]
        if stale_pairs:
            for pair in stale_pairs:
                del self.results[pair]
            runner.run_tasks(stale_pairs, self._score_pair, self.results.__setitem__)
        if self.has_spacing:
            reason = t"has no spacing, so its distances cannot be pooled in mm: pass {Argument('spacing')}"
            for pair in [pair for pair, result in self.results.items() if not result.spacing]:
                runner.record_failure(FileError(pair.truth, reason))
                del self.results[pair]

    def get_component_flags(self, mask_flags: MaskFlags) -> tuple[bool, bool]:
        """Return whether objects are connected components, in the truth and in the prediction."""
        if self.options.regions is None:
            return mask_flags.truth_is_binary, mask_flags.pred_is_binary
        return (self.options.regions == "components",) * 2

    def _score_pair(self, pair: FilePair, reader: DatasetReader) -> PairScores:
        truth, pred = self._read_aligned_pair(pair, reader)
        if self.coco_indexes:
            quality = self._compute_panoptic_quality(pair, truth.labels, pred.labels, reader.threads)
            return PairScores([ImageScores(panoptic=quality)])
        truth_ids = as_ids(truth.labels)
        pred_ids = as_ids(pred.labels)
        with wrap_file_errors(pair.truth):
            ignore = (*resolve_label_ids(self.options.ignore, truth), *truth.nodata)
            truth_label = find_sole_label(truth_ids, ignore, "truth")
        pred_label = find_sole_label(pred_ids, ignore, "pred")
        mask_flags = self.mask_flags or MaskFlags.from_sole_labels([(truth_label, pred_label)])
        if mask_flags.is_single_class and 1 not in ignore:
            truth_ids = _normalize_mask(truth_ids, truth_label)
            pred_ids = _normalize_mask(pred_ids, pred_label)
        axes = get_common_spatial_axes(truth, pred)
        spacing = self._get_spacing(pair, (truth, pred), axes) if self.options.has_surfaces else None
        images = [
            self._score_image(truth_map, pred_map, mask_flags, ignore, spacing, reader.threads)
            for truth_map, pred_map in _iter_map_pairs(truth_ids, pred_ids, axes)
        ]
        return PairScores(images, (truth_label, pred_label), mask_flags, spacing)

    def _read_aligned_pair(self, pair: FilePair, reader: DatasetReader) -> tuple[LabelFile, LabelFile]:
        options = self.options
        truth = _read_with_threshold(reader, pair.truth, options.truth_threshold, "truth_threshold")
        pred = _read_with_threshold(reader, pair.pred, options.pred_threshold, "pred_threshold")
        truth_name = str(pair.truth)
        pred = match_axis_order(truth, pred, truth_name, options.transpose)
        if CLASS_SECTIONS.intersection(options.sections) and not self.coco_indexes:
            check_palette_order(truth, pred, truth_name)
        return truth, align_prediction(truth, pred, truth_name, options)

    def _get_spacing(
        self, pair: FilePair, files: Iterable[LabelFile], axes: tuple[int, ...]
    ) -> tuple[float, ...] | None:
        if spacing := self.options.spacing:
            return spacing * len(axes) if len(spacing) == 1 else spacing
        for source, file in zip(pair, files, strict=True):
            # A PNG's DPI is a print resolution, and most encoders write an arbitrary default.
            if file.spacing and source.path.suffix.lower() != ".png":
                return tuple([file.spacing[axis] for axis in axes])
        return None

    def _score_image(
        self,
        truth: Array,
        pred: Array,
        mask_flags: MaskFlags,
        ignore: tuple[int, ...],
        spacing: tuple[float, ...] | None,
        threads: int | None,
    ) -> ImageScores:
        options = self.options
        classes = surfaces = objects = object_surfaces = object_rows = None
        has_objects = not CLASS_SECTIONS.issuperset(options.sections)
        component_flags = self.get_component_flags(mask_flags)
        class_arguments = truth, pred, ignore, threads
        if "surfaces" in options.sections:
            surfaces = metrics.surface_scores(
                truth,
                pred,
                spacing=spacing or 1.0,
                tolerance=options.tolerance,
                groups=options.groups,
                ignore=ignore,
                threads=threads,
            )
        if has_objects:
            if any(component_flags):
                truth, pred, ignore = _label_components(
                    [truth, pred], component_flags, ignore, options.connectivity
                )
            objects = metrics.evaluate(
                truth, pred, options.iou_threshold, strict=options.strict, ignore=ignore, threads=threads
            )
        if "classes" in options.sections:
            # `evaluate` has counted the same matrix, unless its ids are components.
            state = objects._pooling_state if objects and not any(component_flags) else None
            matrix = state.confusion_matrix if state else compute_confusion(*class_arguments)
            classes = CompactClassScores.from_matrix(matrix)
        if options.list_objects or "object_surfaces" in options.sections:
            matching = ObjectMatching(truth, pred, options.iou_threshold, options.strict, ignore, threads)
            pair_metrics = None
            if "object_surfaces" in options.sections:
                pair_metrics = matching.measure_surfaces(spacing or 1.0, options.tolerance)
                object_surfaces = ObjectSurfaces.from_pairs(pair_metrics)
            object_rows = matching.make_rows(pair_metrics) if options.list_objects else None
        return ImageScores(classes, surfaces, objects, object_surfaces, object_rows=object_rows)

    def _compute_panoptic_quality(
        self, pair: FilePair, truth: Array, pred: Array, threads: int | None
    ) -> metrics.PanopticQuality:
        truth_index, pred_index = self.coco_indexes
        with wrap_file_errors(pair.truth):
            truth_annotation = truth_index.find(pair.truth.path)
        with wrap_file_errors(pair.pred):
            pred_annotation = pred_index.find(pair.pred.path)
        return metrics.panoptic_quality(
            truth,
            pred,
            truth_annotation.categories(),
            pred_annotation.categories(),
            crowd=truth_annotation.crowds,
            things=truth_index.things,
            threads=threads,
        )


def _is_binary(nonzero_labels: set[int | None]) -> bool:
    return nonzero_labels <= MASK_FOREGROUND_VALUES or (
        len(nonzero_labels) == 1 and None not in nonzero_labels
    )


def _read_with_threshold(
    reader: DatasetReader, source: SourceFile, threshold: float | None, option_name: str
) -> LabelFile:
    """Read `source`. An error that names the reader's `threshold` argument names `option_name` instead."""
    try:
        return reader.with_options(threshold=threshold).read(source.path)
    except FileError as error:
        parts = [
            Argument(option_name, part.value)
            if isinstance(part, Argument) and part.name == "threshold"
            else part
            for part in error.reason.parts
        ]
        # Keep the original cause, by which a batch recognizes a file that exceeds the pixel limit.
        raise FileError(error.path, Message(tuple(parts))) from error.__cause__


def _normalize_mask(mask: Array, foreground_label: int | None) -> Array:
    """Replace `foreground_label` with 1."""
    return mask if foreground_label in (0, 1) else np.where(mask == foreground_label, 1, mask)


def _iter_map_pairs(truth: Array, pred: Array, axes: tuple[int, ...]) -> Iterator[tuple[Array, Array]]:
    """Yield the two maps at each index of the axes that are not in `axes`."""
    trailing_axes = range(-len(axes), 0)
    truth = np.moveaxis(truth, axes, trailing_axes)
    pred = np.moveaxis(pred, axes, trailing_axes)
    for index in np.ndindex(*truth.shape[: -len(axes)]):
        yield truth[index], pred[index]


def _label_components(
    maps: list[Array], component_flags: tuple[bool, bool], ignore: tuple[int, ...], connectivity: int | None
) -> tuple[Array, Array, tuple[int, ...]]:
    """Label the connected components of the flagged `maps`. Return both maps and the updated `ignore`."""
    if ignore:
        ignore_masks = [mask_labels(labels, ignore) for labels in maps]
        maps = [np.where(mask, 0, labels) for mask, labels in zip(ignore_masks, maps, strict=True)]
    truth, pred = (
        label_regions(labels, axes=range(labels.ndim), connectivity=connectivity) if is_flagged else labels
        for labels, is_flagged in zip(maps, component_flags, strict=True)
    )
    if not ignore:
        return truth, pred, ()
    truth = np.where(ignore_masks[0], IGNORED_COMPONENT_ID, truth.astype(np.int64))
    return truth, pred, (IGNORED_COMPONENT_ID,)

"""`matchdown score`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from ...errors import SourceNotFoundError
from ...io._coco import CocoIndex
from ...io._datasets.file_errors import FileError
from ...io._datasets.pairing import FilePair, PairingResult, filter_by_suffix, pair_files
from ...io._datasets.reader import SourceFile
from .._batch.runner import Batch
from .._batch.search import FileSearch
from .._options.files import ReadSettings
from .._options.groups import add_option_groups
from .._options.param_types import EXISTING_PATH, NumberListCommand
from .._options.score import ScoreSettings
from .._output.csv_table import CsvTable
from .._output.errors import abort_on_error

EXAMPLES = """\b
Examples:
  matchdown score truth.tif prediction.tif
  matchdown score truth pred --objects --threshold 0.75 --json
  matchdown score truth pred --classes --surfaces --group TC=1,4 --tolerance 2
  matchdown score cells cells --truth-suffix _masks --pred-suffix _cp_masks
  matchdown score val pred --coco val.json pred.json
"""


class FileQuery(NamedTuple):
    """The selection of the truth files, or of the prediction files."""

    root: Path
    suffix: str | None
    allow_lossy: bool


@click.command(cls=NumberListCommand, epilog=EXAMPLES)
@click.argument("truth", type=EXISTING_PATH)
@click.argument("pred", type=EXISTING_PATH)
@click.option("--truth-suffix", metavar="TEXT", help="Read only the truth files whose stem ends in this.")
@click.option("--pred-suffix", metavar="TEXT", help="The same for the predictions.")
@add_option_groups(score_settings=ScoreSettings, read_settings=ReadSettings)
def score(
    truth: Path,
    pred: Path,
    truth_suffix: str | None,
    pred_suffix: str | None,
    score_settings: ScoreSettings,
    read_settings: ReadSettings,
) -> None:
    """Score predicted label files against true ones.

    Ids can be read as classes, whose values must agree, or as objects, whose values do not matter. Both
    are printed, each under its heading, unless you select sections with flags such as --classes.

    Files in directories are paired by their relative path, without suffix and extension. A suffix that
    all truths or all predictions share is detected automatically. An unpaired file is an error.
    """
    # Imported here, so that the other commands do not load `matchdown.metrics`.
    from ...io._datasets.scoring import DatasetScorer
    from .._output.score_summary import ScoreSummary

    score_settings.validate()
    batch = Batch(read_settings, force_rgb_ids=bool(score_settings.coco))
    coco_indexes = [_load_coco_index(path) for path in score_settings.coco or ()]
    truth_query = FileQuery(truth, truth_suffix, allow_lossy=score_settings.truth_threshold is not None)
    pred_query = FileQuery(pred, pred_suffix, allow_lossy=score_settings.pred_threshold is not None)
    pairing = _find_pairs(batch, truth_query, pred_query, read_settings.globs)
    for source, reason in pairing.unpaired:
        batch.record_failure(FileError(source, reason))
    table = None
    if table_path := score_settings.table_path:
        input_paths = [source.path for pair in pairing.pairs for source in pair]
        table = CsvTable(table_path, input_paths, overwrite=score_settings.overwrite)
    scorer = DatasetScorer(score_settings.to_options(), coco_indexes)
    scorer.score_pairs(batch, pairing.pairs)
    summary = ScoreSummary(scorer, score_settings.requested_sections)
    table_lines = []
    if table:
        summary.add_object_rows(table)
        table_lines = table.write()
    if read_settings.as_json:
        unpaired = [str(source) for source, _ in pairing.unpaired]
        batch.print_results(
            summary.build_document() | {"suffixes": pairing.suffixes, "unpaired": unpaired}, []
        )
        return
    lines = summary.format_lines()
    if any(pairing.suffixes):
        lines.insert(1, "Suffixes: {!r} for the truth, {!r} for the predictions.".format(*pairing.suffixes))
    batch.print_results({}, lines + table_lines)


def _load_coco_index(path: Path) -> CocoIndex:
    with abort_on_error(path):
        return CocoIndex(path)


def _find_pairs(batch: Batch, truth: FileQuery, pred: FileQuery, globs: Sequence[str]) -> PairingResult:
    """Find and pair the files of both queries, and store the numbers of skipped files in `batch`."""
    is_same_directory = truth.root.is_dir() and truth.root.samefile(pred.root)
    selections: list[list[SourceFile]] = []
    for query, other_query in ((truth, pred), (pred, truth)):
        with abort_on_error(query.root):
            search = FileSearch(query.root, globs, [other_query.root], allow_lossy=query.allow_lossy)
            search.check_not_empty()
            sources = search.sources
            if query.root.is_dir():
                other_suffix = other_query.suffix if is_same_directory else None
                sources = filter_by_suffix(sources, query.suffix, other_suffix)
            if not sources:
                raise SourceNotFoundError(
                    f"has no label files whose stem ends in {query.suffix or ''!r}", path=query.root
                )
        selections.append(sources)
        batch.skip_counts = (
            search.skip_counts if is_same_directory else batch.skip_counts + search.skip_counts
        )
        batch.skip_counts["unmatched"] += len(set(search.sources).difference(*selections))
    truth_files, pred_files = selections
    if not (truth.root.is_dir() or pred.root.is_dir()):
        return PairingResult([FilePair(truth_files[0], pred_files[0])], [], ("", ""))
    return pair_files(truth_files, pred_files, truth.suffix, pred.suffix)

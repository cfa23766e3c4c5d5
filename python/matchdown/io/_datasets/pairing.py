"""Pairing ground-truth files with prediction files by name."""

import re
from collections import defaultdict
from typing import NamedTuple
from unicodedata import normalize

from ..._messages import Argument, Message
from .._formats import get_stem
from .reader import SourceFile

# A suffix such as `_masks`. It excludes digits, which are more likely to be the image's number.
SUFFIX_PATTERN = re.compile(r"[-_. ][^\d/]*$")


class FilePair(NamedTuple):
    truth: SourceFile
    pred: SourceFile

    def __str__(self) -> str:
        return str(self.pred)


class PairingResult(NamedTuple):
    pairs: list[FilePair]
    unpaired: list[tuple[SourceFile, str]]
    """Each unpaired file, with its error message."""
    suffixes: tuple[str, str]
    """The suffixes of the truth and of the predictions."""


def pair_files(
    truth_files: list[SourceFile],
    pred_files: list[SourceFile],
    truth_suffix: str | None,
    pred_suffix: str | None,
) -> PairingResult:
    """Pair files whose relative paths are equal without suffix and extension.

    A suffix that is None is inferred: it is the shortest common suffix that maximizes the number of pairs.
    """
    truth_candidates = _find_common_suffixes(truth_files) if truth_suffix is None else [truth_suffix]
    pred_candidates = _find_common_suffixes(pred_files) if pred_suffix is None else [pred_suffix]
    results = (
        _pair_with_suffixes(truth_files, pred_files, truth_candidate, pred_candidate)
        for truth_candidate in truth_candidates
        for pred_candidate in pred_candidates
    )
    return max(results, key=lambda result: len(result.pairs))


def filter_by_suffix(
    sources: list[SourceFile], suffix: str | None, other_suffix: str | None
) -> list[SourceFile]:
    """Return the `sources` whose stem ends in `suffix`, except those that end in a longer `other_suffix`."""
    suffix = normalize("NFC", suffix or "")
    excluded = (normalize("NFC", other_suffix),) if other_suffix and len(other_suffix) > len(suffix) else ()
    return [
        source
        for source in sources
        if (stem := _get_normalized_stem(source)).endswith(suffix) and not stem.endswith(excluded)
    ]


def _get_normalized_stem(source: SourceFile) -> str:
    return normalize("NFC", get_stem(str(source.relative_path)))


def _find_common_suffixes(sources: list[SourceFile]) -> list[str]:
    """Return the suffixes that the stems of all `sources` share, shortest first."""
    stems = list(map(_get_normalized_stem, sources))
    match = SUFFIX_PATTERN.search(stems[0]) if stems else None
    longest = match.group() if match else ""
    candidates = [
        longest[start:] for start in reversed(range(len(longest))) if SUFFIX_PATTERN.match(longest, start)
    ]
    return ["", *[suffix for suffix in candidates if all(stem.endswith(suffix) for stem in stems)]]


def _group_by_name(sources: list[SourceFile], suffix: str) -> dict[str, list[SourceFile]]:
    groups = defaultdict[str, list[SourceFile]](list)
    for source in sources:
        groups[_get_normalized_stem(source).removesuffix(normalize("NFC", suffix))].append(source)
    return groups


def _pair_with_suffixes(
    truth_files: list[SourceFile], pred_files: list[SourceFile], truth_suffix: str, pred_suffix: str
) -> PairingResult:
    truth_groups = _group_by_name(truth_files, truth_suffix)
    pred_groups = _group_by_name(pred_files, pred_suffix)
    result = PairingResult([], [], (truth_suffix, pred_suffix))
    for name in truth_groups | pred_groups:
        truths = truth_groups.get(name, [])
        preds = pred_groups.get(name, [])
        if len(truths) == len(preds) == 1:
            result.pairs.append(FilePair(truths[0], preds[0]))
            continue
        reason: str
        if truths and preds:
            reason = Message(
                t"is ambiguous: several truths or predictions are named {name}. "
                t"Select one with {Argument('globs')}"
            )
        else:
            reason = f"is unpaired: no {'prediction' if truths else 'truth'} is named {name}"
        result.unpaired.extend((source, reason) for source in truths + preds)
    return result

"""The comparison of several methods on one source, which is analyzed once."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, Unpack

from .. import baselines
from .._arrays.array_types import parse_array_options
from .._arrays.prepared import PreparedInput
from .._arrays.spatial_axes import get_size_keyword
from .._options.declaration import Trait
from .._options.levels import LevelSpec, parse_level
from .._options.schema import OPTION_SPECS, OptionKeywords, Options, expand_options_in_signature
from .._report import Report
from .._typing import IntOrSequence
from ..errors import InvalidOptionError, OptionTypeError
from .downsample import downsample
from .solve import audit_majority, audit_target, solve_levels

METHODS: dict[str, Callable[..., Any]] = {
    "strided": baselines.strided,
    "cell_center": baselines.cell_center,
    "nearest": baselines.nearest,
    "nearest_exact": baselines.nearest_exact,
    "bilinear_argmax": baselines.bilinear_argmax,
    "majority": baselines.majority,
    "max_pool": baselines.max_pool,
    "dilated": baselines.dilated,
    "smallest_region": baselines.smallest_region,
    "greedy_rescue": baselines.greedy_rescue,
    "maximal_rescue": baselines.maximal_rescue,
    "matchdown": downsample,
    "matchdown_area": partial(downsample, preserve="area"),
}
# The methods that most users choose between, in the order in which reports list them.
MAIN_METHODS = ("nearest_exact", "majority", "matchdown", "matchdown_area")


@expand_options_in_signature
def compare(
    labels: Any,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    methods: Iterable[str] | None = None,
    **options: Unpack[OptionKeywords],
) -> dict[str, Report]:
    """Downsample a label map by several methods, and report on each target.

    Parameters
    ----------
    labels, factor, shape
        As for `downsample`, in memory.
    methods
        "matchdown", "matchdown_area", or the names of functions of `baselines`. By default all that give a
        label map. "matchdown_area" is `downsample` with `preserve="area"`, without `kappa` and `max_changed`.
    **options
        Those of `downsample`, with its defaults. Each method gets the ones that it takes, so that all
        break ties alike, and every report counts the same regions.

    Returns
    -------
    A report for each method, in the order given.

    Raises
    ------
    InvalidOptionError
        If `methods` contains an unknown name.

    Examples
    --------
    >>> import matchdown as md
    >>> reports = md.compare([1, 1, 1, 1, 1, 2], 3, methods=["majority", "matchdown"])
    >>> {method: report.n_lost for method, report in reports.items()}
    {'majority': 1, 'matchdown': 0}
    """
    return compare_levels(labels, parse_array_options(labels, options), parse_level(factor, shape), methods)[
        0
    ]


def compare_levels(
    labels: Any, options: Options, level_spec: LevelSpec, methods: Iterable[str] | None
) -> list[dict[str, Report]]:
    """Return the result of `compare` for each level of `level_spec`."""
    if isinstance(methods, str):
        raise OptionTypeError(
            f"methods must list names, such as [{methods!r}], got a string", option="methods"
        )
    method_names = [_parse_method(method) for method in (METHODS if methods is None else methods)]
    area_reports = []
    if "matchdown_area" in method_names:
        area_reports = solve_levels(PreparedInput(labels, make_area_options(options), level_spec))
    if "matchdown" not in method_names:
        options = options.with_defaults(Trait.SOLVER_ONLY)
    source = PreparedInput(labels, options, level_spec)
    keywords = source.get_option_keywords()

    def make_report(method: str, level: int, exact_report: Report) -> Report:
        if method == "matchdown_area":
            return area_reports[level]
        if method == "matchdown":
            return exact_report
        if method == "majority":
            return audit_majority(source, exact_report)
        method_options = {name: keywords[name] for name in get_method_options(method)}
        target = METHODS[method](source.labels, **get_size_keyword(exact_report.grid), **method_options)
        return audit_target(source, target, exact_report)

    return [
        {method: make_report(method, level, exact_report) for method in method_names}
        for level, exact_report in enumerate(solve_levels(source))
    ]


def make_area_options(options: Options) -> Options:
    """Return the options of the method "matchdown_area"."""
    return options.with_defaults(Trait.CONFLICTS_WITH_AREA)._replace(preserve="area")


def _parse_method(method: object) -> str:
    if not isinstance(method, str) or method not in METHODS:
        message = f"each of methods must be {' or '.join(map(repr, METHODS))}, not {method!r}"
        raise InvalidOptionError(message, option="methods")
    return method


@cache
def get_method_options(method: str) -> frozenset[str]:
    """Return the options of `downsample` that can change the target of `method`, a key of `METHODS`."""
    return frozenset(inspect.signature(METHODS[method]).parameters).intersection(OPTION_SPECS)

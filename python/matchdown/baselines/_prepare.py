"""The argument handling that all baselines share."""

from collections.abc import Callable
from typing import Any, TypedDict, Unpack

from .._arrays.array_types import parse_array_options
from .._arrays.prepared import PreparedInput
from .._options.declaration import Trait
from .._options.levels import parse_level
from .._options.schema import (
    OPTION_SPECS,
    Background,
    OptionKeywords,
    Regions,
    Ties,
    expand_keywords_in_signature,
    get_option_names,
)
from .._spatial.grid import Grid
from .._typing import Array, IntOrSequence
from ..errors import OptionTypeError


class RegionKeywords(TypedDict, total=False):
    """The annotations of `REGION_OPTION_NAMES`, for type checkers."""

    axes: IntOrSequence | None
    channel_axis: int | None
    background: Background
    ignore: Background
    regions: Regions
    connectivity: int | None
    min_area: int | None
    ties: Ties
    threads: int | None


# A region-based baseline starts from majority pooling, so it takes that function's options, and also every
# option that defines regions.
_MAJORITY_OPTION_NAMES = ("axes", "channel_axis", "background", "ignore", "ties", "threads")
REGION_OPTION_NAMES = tuple(
    name
    for name in OPTION_SPECS
    if name in {*_MAJORITY_OPTION_NAMES, *get_option_names(Trait.DEFINES_REGIONS)}
)
PAPER_DEFAULTS: RegionKeywords = {"connectivity": 1, "min_area": 1, "ties": "lowest"}


def expand_region_options_in_signature[Function: Callable[..., Any]](function: Function) -> Function:
    """Replace `**options` in the signature of `function` by `REGION_OPTION_NAMES`."""
    keywords = type("RegionOptions", (), {"__annotations__": dict.fromkeys(REGION_OPTION_NAMES, Any)})
    return expand_keywords_in_signature(keywords, **PAPER_DEFAULTS)(function)


def resolve_region_options(options: RegionKeywords) -> RegionKeywords:
    """Reject names outside `REGION_OPTION_NAMES`, and fill in `PAPER_DEFAULTS`."""
    if unsupported_names := sorted(options.keys() - REGION_OPTION_NAMES):
        raise OptionTypeError(
            f"this baseline does not take {' or '.join(unsupported_names)}", option=unsupported_names[0]
        )
    return PAPER_DEFAULTS | options


def run_baseline(
    compute_target: Callable[[PreparedInput, Grid], Array],
    labels: Any,
    factor: IntOrSequence | None,
    shape: IntOrSequence | None,
    **options: Unpack[OptionKeywords],
) -> Any:
    """Validate the arguments as `downsample` does, and return the target in the array type of `labels`."""
    source = PreparedInput(labels, parse_array_options(labels, options), parse_level(factor, shape))
    grid = source.grids[0]
    return source.wrap_output(compute_target(source, grid), grid)

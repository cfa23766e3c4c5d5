"""Helpers that build the `downsample` options of an adapter."""

from typing import Any, cast

from .._options.declaration import Trait
from .._options.schema import OptionKeywords, Options, get_entry_point_defaults, get_option_names


def merge_defaults(options: OptionKeywords, defaults: OptionKeywords) -> OptionKeywords:
    """Return `options` merged over `defaults`, and over the defaults that all adapters share.

    If `options` allow an area-preserving target, the defaults that would prevent it are omitted.
    """
    omitted = (
        get_option_names(Trait.CONFLICTS_WITH_AREA) if options.get("preserve") in ("area", "auto") else ()
    )
    all_defaults = {**get_entry_point_defaults("adapters"), **defaults}
    kept_defaults = {name: value for name, value in all_defaults.items() if name not in omitted}
    return cast(OptionKeywords, {**kept_defaults, **options})


def add_ignored_labels(options: OptionKeywords, labels: tuple[Any, ...]) -> OptionKeywords:
    return {**options, "ignore": (*Options(**options).ignore, *labels)}

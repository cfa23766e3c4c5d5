"""The code that all subclasses of frameworks' transforms share."""

from typing import Any

from .._arrays.labels import check_integer_values
from .._options.schema import OptionKeywords, Options
from .._typing import Array
from ..errors import InvalidLabelsError, InvalidOptionError
from ._options import merge_defaults


def is_label_map(values: Array) -> bool:
    """Return whether all `values` are integers. Others, such as depth maps, are left to the framework."""
    try:
        check_integer_values(values, "values")
    except InvalidLabelsError:
        return False
    return True


class OptionsMixin:
    """Adds the keyword argument `matchdown_options` to a transform, and forwards all other arguments."""

    def __init__(self, *args: Any, matchdown_options: OptionKeywords | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.matchdown_options = merge_defaults(matchdown_options or {}, {})
        # Validate the options in the constructor, so that errors are not raised in a worker process.
        if Options(**self.matchdown_options).axes is not None:
            raise InvalidOptionError(
                "matchdown_options cannot contain axes, because the framework defines the spatial axes",
                option="axes",
            )

    def _get_mask_options(self, shape: tuple[int, ...], channel_axis: int) -> OptionKeywords:
        """Return the options for a mask of `shape`. Multiple channels on `channel_axis` form one label."""
        channel_index = channel_axis % len(shape)
        options: OptionKeywords = {"channel_axis": channel_index} if shape[channel_index] > 1 else {}
        options["axes"] = [axis for axis in range(len(shape)) if axis != channel_index]
        return options | self.matchdown_options

"""The calling convention of tinybrain, which igneous uses."""

from typing import Unpack

from numpy.typing import ArrayLike

from .._api.downsample import pyramid
from .._arrays.labels import as_labels
from .._options.schema import OptionKeywords, Options
from .._options.validation import is_sequence, parse_int, parse_int_tuple
from .._typing import Array, IntOrSequence
from ..errors import InvalidLabelsError, InvalidOptionError, OptionTypeError
from ._options import add_ignored_labels, merge_defaults


def downsample_segmentation(
    img: ArrayLike,
    factor: IntOrSequence,
    sparse: bool = False,
    num_mips: int = 1,
    **options: Unpack[OptionKeywords],
) -> list[Array]:
    """Replace `tinybrain.downsample_segmentation`, keeping as many ids as each level can hold.

    Every level is computed from `img`, in any memory order and at any factor.

    Parameters
    ----------
    img
        Labels with axes x, y, z and channel, or a prefix of these. Each channel is an independent map.
    factor
        The factor between consecutive levels, for each axis. Missing entries are 1.
    sparse
        Assign background only to the cells that have no id, as `ignore` does.
    num_mips
        The number of levels.
    **options
        Options of `downsample`. `regions` defaults to "labels", so each id is one object.

    Returns
    -------
    The levels, without `img` itself.

    Raises
    ------
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.
    InvalidLabelsError, LabelTypeError
        If the input is not an array of whole numbers, or its axes are ambiguous.

    Examples
    --------
    >>> import matchdown as md
    >>> img = [[1, 1, 1, 1], [1, 2, 1, 1]]
    >>> md.adapters.downsample_segmentation(img, (2, 2))
    [array([[2, 1]])]
    """
    img = as_labels(img, "img")
    num_mips = parse_int(num_mips, "num_mips", 0)
    if img.ndim > 4:
        raise InvalidLabelsError(
            f"img must have at most the axes x, y, z and channel, got shape {img.shape}", option="img"
        )
    if not is_sequence(factor):
        raise OptionTypeError(
            f"factor must have an entry for each axis, such as (2, 2, 1), got {factor!r}", option="factor"
        )
    padded_factor = (*parse_int_tuple(factor, "factor", 1), 1, 1, 1)
    if set(padded_factor[3:]) - {1}:
        raise InvalidOptionError(
            f"factor must be 1 after x, y and z, because channels are not pooled, got {factor}",
            option="factor",
        )
    steps = padded_factor[: min(img.ndim, 3)]
    if set(steps) == {1} or not num_mips:
        return [img] * num_mips

    options = merge_defaults(options, {"axes": range(len(steps)), "regions": "labels"})
    if sparse:
        options = add_ignored_labels(options, Options(**options).background)
    return pyramid(img, [[step**mip for step in steps] for mip in range(1, num_mips + 1)], **options)

"""Type aliases that all modules share."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

from numpy.typing import NDArray

type Array = NDArray[Any]
type Shape = tuple[int, ...]
type IntOrSequence = SupportsIndex | Sequence[SupportsIndex] | Array

"""The options for scoring pairs of label files."""

from dataclasses import dataclass, field
from typing import Final

from .colors import Color

# The value of `upsample` that enlarges a prediction to the truth's shape, without a known factor.
UPSAMPLE_TO_FIT: Final = "fit"
# The sections whose metrics compare label values. The others compare partitions into objects.
CLASS_SECTIONS = frozenset({"classes", "surfaces"})
SURFACE_SECTIONS = frozenset({"surfaces", "object_surfaces"})


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    sections: tuple[str, ...]
    """Any of "classes", "surfaces", "objects", "object_surfaces", "neurons" and "foreground"."""
    ignore: tuple[int | Color, ...] = ()
    groups: dict[str, tuple[int, ...]] = field(default_factory=dict)
    iou_threshold: float = 0.5
    strict: bool = False
    regions: str | None = None
    """Either "labels" or "components". None selects components for binary masks, and labels otherwise."""
    connectivity: int | None = None
    spacing: tuple[float, ...] | None = None
    """In millimeters. None uses the spacing of the files."""
    tolerance: float | None = None
    truth_threshold: float | None = None
    """Separate from `pred_threshold`, because 128 suits 8-bit probabilities but empties a 0/1 mask."""
    pred_threshold: float | None = None
    upsample: str | tuple[int, ...] | None = None
    """`UPSAMPLE_TO_FIT`, or the factor by which the predictions were downsampled."""
    transpose: bool | None = None
    """Whether to match axes by name. None infers it from the shapes."""
    list_objects: bool = False
    """Whether to keep a row for each object."""

    @property
    def has_surfaces(self) -> bool:
        return not SURFACE_SECTIONS.isdisjoint(self.sections)

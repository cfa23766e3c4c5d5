"""The report of a resampled target."""

from typing import Any, NamedTuple, override

import numpy as np

from .._arrays.labels import from_bits
from .._report import Report, ReportData
from .._typing import Array


class SourceRegions(NamedTuple):
    """The regions of one source map."""

    piece_columns: tuple[Array, ...]
    """The label bits, area and first pixel of each piece. Regions come first."""
    is_in_view: Array
    """Whether each region is in the target's field of view."""


def _make_region_table(data: ReportData, sources: list[SourceRegions], in_view: bool) -> dict[str, Array]:
    """Return the table of the source's regions that are inside the field of view, or else outside it."""
    bits, areas, first_pixels = (
        [pieces[column][: len(is_in_view)][is_in_view == in_view] for pieces, is_in_view in sources]
        for column in range(3)
    )
    return {
        "map": np.arange(len(sources)).repeat(list(map(len, areas))),
        "label": data.restore_labels(from_bits(bits, data.layout.core_dtype)),
        "area": np.concatenate([np.empty(0, np.int64), *areas]),
        "first_pixel": np.concatenate([np.empty(0, np.int64), *first_pixels]),
    }


class SampledReportData(ReportData):
    """The report data of a map of samples, with areas converted to source pixels."""

    sources: list[SourceRegions]  # in logical order
    sample_volume: float  # in source pixels

    @override
    def make_region_table(self) -> dict[str, Array]:
        return super().make_region_table() | {"area": _make_region_table(self, self.sources, True)["area"]}

    @override
    def make_area_table(self) -> dict[str, Array]:
        table = super().make_area_table()
        for name in "area", "target_area":
            samples = table[name]
            table[name] = np.maximum(np.rint(samples * self.sample_volume).astype(np.int64), samples > 0)
        return table


class ResampleReport(Report):
    """The `Report` of `solve_resample` and `solve_warp`, which covers the regions in the new field of view.

    Unless the grid is a whole factor of the source, cells are counted from evenly spaced samples. Then
    `grid` counts samples instead of pixels, and `areas`, `agreement`, the IoUs and adjacencies are
    measured on them. The regions, their areas and their first pixels are always the source's own.
    Under a nonlinear transform, `areas` assumes that every cell has the median size.

    Examples
    --------
    >>> import nibabel, numpy as np
    >>> import matchdown as md
    >>> image = nibabel.Nifti1Image(np.uint8([1, 1, 2, 0, 0, 3]).reshape(6, 1, 1), np.eye(4))
    >>> report = md.solve_resample(image, like=image.slicer[:4:2])
    >>> report.n_regions, report.n_outside, report.outside["label"]
    (2, 1, array([3], dtype=uint8))
    """

    image: Any
    """What `resample` or `warp` returns. `target` is its array, with a SimpleITK image's axes as x, y, z."""
    _outside: dict[str, Array]

    def __init__(self, target: Array, data: ReportData, image: Any) -> None:
        super().__init__(target, data, optimal=True)
        sources = data.sources if isinstance(data, SampledReportData) else []
        self._set_fields(_outside=_make_region_table(data, sources, False), image=image)

    @property
    def outside(self) -> dict[str, Array]:
        """The columns `map`, `label`, `area` and `first_pixel` of the regions wholly out of view."""
        return dict(self._outside)

    @property
    def n_outside(self) -> int:
        """The number of regions out of view. They count neither in `n_regions` nor in `n_lost`."""
        return len(self._outside["area"])

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n  {self.n_outside} regions outside the field of view"

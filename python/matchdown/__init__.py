"""Downsample label maps without losing small objects."""

from typing import TYPE_CHECKING

import lazy_loader  # type: ignore[import-untyped]

from . import adapters, baselines, errors, targets
from ._api.compare import compare
from ._api.downsample import downsample, pyramid
from ._api.full_size import label_regions, upsample
from ._api.solve import audit, solve, solve_pyramid
from ._chunked.report import ChunkedReport
from ._core import __version__
from ._report import Conflict, Report, Totals
from ._resample import ResampleReport, read_transform, resample, resize, solve_resample, solve_warp, warp
from ._spatial.grid import Grid

__all__ = [
    "ChunkedReport",
    "Conflict",
    "Grid",
    "Report",
    "ResampleReport",
    "Totals",
    "__version__",
    "adapters",
    "audit",
    "baselines",
    "compare",
    "downsample",
    "errors",
    "label_regions",
    "pyramid",
    "read_transform",
    "resample",
    "resize",
    "solve",
    "solve_pyramid",
    "solve_resample",
    "solve_warp",
    "targets",
    "upsample",
    "warp",
]

# These need extras or are slow to import, so they load on first use, and `import *` leaves them out.
if TYPE_CHECKING:
    from . import io as io
    from . import metrics as metrics
    from . import plot as plot
else:
    __getattr__, _, _lazy = lazy_loader.attach(__name__, submodules=["io", "metrics", "plot"])

    def __dir__():
        return [*__all__, *_lazy]

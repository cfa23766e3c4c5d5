"""The exact target of an array that is read chunk by chunk.

`reader` reads boxes of the array, and `blocks` partitions it along cell boundaries. `task_graph` describes
the computation: summarize each block, merge the summaries in a tree, and solve each level, with the functions
in `tasks`. The solutions become a `patch` for the majority target, and a `report`.

The graph has two executors: `dask_executor` for a lazy `volume`, and `io.stores._checkpointing`, which stores
each task's result so that a run can be resumed.
"""

from typing import TYPE_CHECKING, Any

from .._extras import require
from .._options.levels import LevelSpec
from .._options.schema import Options
from .._typing import Shape

if TYPE_CHECKING:
    from .volume import Volume


def open_volume(labels: Any, axes: Shape | None, options: Options, level_spec: LevelSpec) -> Volume:
    """Validate the arguments. Dask is imported here, because in-memory calls do not need it."""
    require("dask.array", "dask")
    from .volume import Volume

    return Volume(labels, axes, options, level_spec)

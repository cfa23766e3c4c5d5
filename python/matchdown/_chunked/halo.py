"""Extends each Dask chunk with a halo that reaches to the start of its first cell on every level."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Shape
from .blocks import BlockGrid, Box, LevelBlocks, get_box_shape, get_relative_slices
from .dask_graphs import DaskKey, DaskTasks, create_layer, create_unique_name
from .tasks import Job

# A box, and a copy of its pixels.
type HaloPart = tuple[Box, Array]


class HaloBlocks(NamedTuple):
    blocks: dict[Shape, tuple[Box, DaskKey]]  # by block index, in C order
    layer: Any  # the collection that defines those keys


def add_halos(
    job: Job, source: Any, block_grid: BlockGrid, levels: Sequence[LevelBlocks], *, is_sequential: bool
) -> HaloBlocks:
    """`block_grid` must be the chunks of `source`, and no cell may contain two of its boundaries.

    With `is_sequential`, a block takes its halo from neighbors that already have theirs. It then depends on
    all preceding blocks, so Dask reads them in order, and retains only halos instead of whole blocks.
    """
    boundaries = zip(*(level.pixels.boundaries for level in levels), strict=True)
    halo_starts = BlockGrid(tuple(tuple(np.min(offsets, axis=0).tolist()) for offsets in boundaries))
    block_name = create_unique_name("pad")
    part_name = create_unique_name("halo")
    blocks: dict[Shape, tuple[Box, DaskKey]] = {}
    tasks: DaskTasks = {}
    for index in block_grid.iter_indices():
        inner_box = block_grid.get_box(index)
        spans = zip(halo_starts.get_box(index), inner_box, strict=True)
        box = tuple(slice(halo.start, inner.stop) for halo, inner in spans)
        part_keys = []
        offset_ranges = [range(1 + (outer != inner)) for outer, inner in zip(box, inner_box, strict=True)]
        for offsets in product(*offset_ranges):
            if sum(offsets) == 1 or (any(offsets) and not is_sequential):
                neighbor = tuple(i - offset for i, offset in zip(index, offsets, strict=True))
                if is_sequential:
                    neighbor_box, neighbor_key = blocks[neighbor]
                else:
                    neighbor_box = block_grid.get_box(neighbor)
                    neighbor_key = (source.name, *neighbor)
                part_keys.append((part_name, *index, *offsets))
                tasks[part_keys[-1]] = (partial(_extract_halo_part, neighbor_box, box), neighbor_key)
        blocks[index] = box, (block_name if part_keys else source.name, *index)
        if part_keys:
            assemble = partial(_assemble_block, job, box, inner_box)
            tasks[block_name, *index] = (assemble, (source.name, *index), part_keys)
    return HaloBlocks(blocks, create_layer(block_name, tasks, source) if tasks else source)


def _extract_halo_part(box: Box, successor_box: Box, labels: Array) -> HaloPart:
    """Return the pixels of `box` that `successor_box` includes, as a copy so that `labels` can be freed."""
    spans = zip(box, successor_box, strict=True)
    part_box = tuple(slice(max(span.start, successor.start), span.stop) for span, successor in spans)
    return part_box, labels[get_relative_slices(box, part_box)].copy("K")


def _assemble_block(job: Job, box: Box, inner_box: Box, block: Any, halo_parts: Sequence[HaloPart]) -> Array:
    """Return the pixels of `box`, from `block` at `inner_box` and from `halo_parts`."""
    labels = np.empty(get_box_shape(box), job.dtype, job.order)
    for part_box, pixels in [(inner_box, job.validate_block(block, inner_box)), *halo_parts]:
        labels[get_relative_slices(box, part_box)] = pixels
    return labels

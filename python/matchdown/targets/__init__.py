"""Encode a coarse map as a training target for a network, and decode a prediction into instances.

The two heads are those of Zhang, Ou and Choi (2026). The paper specifies their outputs and losses; the
exact rules are defined here. Each function takes one map and returns NumPy arrays, channels first.
"""

from ._affinity import AffinityTargets, affinity_targets, decode_affinities, neighbours
from ._stars import StarTargets, decode_stars, star_targets

__all__ = [
    "AffinityTargets",
    "StarTargets",
    "affinity_targets",
    "decode_affinities",
    "decode_stars",
    "neighbours",
    "star_targets",
]

"""Print the tables of docs/performance.md."""

import argparse
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import matchdown as md
from benches.common import maps
from benches.common.measure import measure_best_times, measure_extra_bytes, print_table
from benches.common.peers import make_downsample_calls, make_pyramid_calls

FACTORS = (2, 4, 8, 16)
MATCHDOWN_CALL_NAMES = ("downsample", "one thread", "labels", "labels, one thread")


def print_peer_table(load_cases):
    def measure_pairs(case, factor):
        calls = make_downsample_calls(case, factor)
        # Time each pair separately, because the slow peers would evict the fast calls' data from the CPU
        # cache.
        pairs = [(name, "tinybrain") for name in MATCHDOWN_CALL_NAMES] + [("majority", "TensorStore")]
        return [measure_best_times(*map(calls.get, pair)) for pair in pairs]

    def iter_rows():
        ratios = []
        for kind in maps.PEER_KINDS:
            for factor in FACTORS:
                seconds, peer_seconds = np.mean(
                    [measure_pairs(case, factor) for case in load_cases(kind)], axis=0
                ).T
                ratios.append(seconds / peer_seconds)
                yield kind, factor, 1000 * seconds[0], *seconds / peer_seconds
        yield "geometric mean", "", "", *map(geometric_mean, np.transpose(ratios))

    print_table(
        "Beside plain pooling",
        ["Maps", "f", "ms", *MATCHDOWN_CALL_NAMES, "`majority` / TensorStore"],
        iter_rows(),
    )


def print_pyramid_table(load_cases):
    def measure_row(kind, step_factor):
        calls = [make_pyramid_calls(case, step_factor) for case in load_cases(kind)]
        seconds, peer_seconds = np.mean(
            [[measure_best_times(*pair) for pair in pairs] for pairs in calls], axis=0
        ).T
        return kind, "x".join(map(str, step_factor)), 1000 * seconds[0], *seconds / peer_seconds

    step_factors = {2: [(2, 2, 1)], 3: [(2, 2, 2), (2, 2, 1)]}
    rows = (
        measure_row(kind, step_factor)
        for kind in maps.PEER_KINDS
        for step_factor in step_factors[load_cases(kind)[0].labels.ndim]
    )
    headings = ["Maps", "Step", "ms", "`pyramid`", "one thread", "`sparse=True`", "one thread"]
    print_table("Pyramids", headings, rows)


def iter_variants(labels):
    """Yield (name, labels, options) for calls that each differ from the first in one parameter."""
    byte_labels = np.ascontiguousarray(np.unique(labels, return_inverse=True)[1].reshape(labels.shape) % 256)
    base = byte_labels.astype(np.uint32)
    yield "uint32, C order, f=4", base, {}
    for dtype in ("uint8", "uint16", "uint64", "float32", "float64"):
        yield dtype, byte_labels.astype(dtype), {}
    yield "Fortran order", np.asfortranarray(base), {}
    for factor in (2, 3, 5, 8, 16, 24, (1, 4, 4)[3 - base.ndim :] if base.ndim == 3 else (1, 4)):
        yield f"f={factor}".replace("(1, 4)", "(1, 4, 4)"), base, {"factor": factor}
    yield (
        "`shape`, 0.23 of each axis",
        base,
        {"factor": None, "shape": tuple(n * 23 // 100 for n in base.shape)},
    )
    yield '`regions="labels"`', base, {"regions": "labels"}
    yield "`connectivity=1`", base, {"connectivity": 1}
    yield '`ties="lowest"`, f=2', base, {"factor": 2, "ties": "lowest"}
    yield "`ignore=0`", base, {"ignore": 0}
    yield "`max_changed=0.001`", base, {"max_changed": 0.001}
    planes = base.reshape(-1, *base.shape[-2:])
    corners = np.linspace(0, np.subtract(planes.shape, (1, 256, 256)), 32, dtype=int)
    yield (
        "32 maps of 256x256",
        np.stack([planes[z, y : y + 256, x : x + 256] for z, y, x in corners]),
        {"axes": (1, 2)},
    )


def print_variant_table(load_cases):
    kinds = ("nuclei", "frame", "neurons")
    columns = []
    for kind in kinds:
        names, inputs, options = zip(*iter_variants(load_cases(kind)[0].labels), strict=True)
        calls = [
            partial(md.downsample, labels, **{"factor": 4, "threads": 1} | overrides)
            for labels, overrides in zip(inputs, options, strict=True)
        ]
        seconds_per_pixel = np.array([measure_best_times(call)[0] for call in calls]) / [
            labels.size for labels in inputs
        ]
        columns.append(seconds_per_pixel / seconds_per_pixel[0])
    print_table("Across inputs and options", ["Change", *kinds], zip(names, *columns, strict=True))


def print_related_table(load_cases):
    def measure_row(kind):
        labels, background = load_cases(kind)[0]
        bind = partial(partial, background=background)
        separate, pyramid, single, majority, solve = measure_best_times(
            lambda: [md.downsample(labels, factor, background=background) for factor in FACTORS],
            bind(md.pyramid, labels, FACTORS),
            bind(md.downsample, labels, 8),
            bind(md.baselines.majority, labels, 8),
            lambda: md.solve(labels, 8, background=background).n_lost,
        )
        return kind, pyramid / separate, majority / single, solve / single

    headings = ["Maps", "`pyramid` / four calls", "`majority` / `downsample`", "`solve` / `downsample`"]
    print_table("Related calls", headings, map(measure_row, maps.KINDS))


def print_worst_case_table(_):
    def measure_row(name):
        inputs = [maps.WORST_CASES[name](side) for side in (512, 2048)]
        small, large = measure_best_times(
            *[partial(md.downsample, *arguments, threads=1) for arguments in inputs], rounds=3
        )
        return name, inputs[1][1], 1000 * small, 1000 * large, large / small

    print_table(
        "Hard maps", ["Map", "f", "512x512, ms", "2048x2048, ms", "Ratio"], map(measure_row, maps.WORST_CASES)
    )


def print_memory_table(_):
    inputs = {
        "512³ neurons, uint32": ("maps.tile_mirrored(maps.generate_cases('neurons')[0].labels, 2)", 512**3),
        "2048x2048 noise, uint32": ("maps.make_noise(2048, 1_000_000)", 2048**2),
    }
    rows = (
        [
            name,
            *(
                measure_extra_bytes(f"labels = {expression}", f"md.downsample(labels, {f})") / size
                for f in (2, 8)
            ),
        ]
        for name, (expression, size) in inputs.items()
    )
    print_table("Extra peak memory, bytes a pixel", ["Map", "f=2", "f=8"], rows)


TABLES = {
    "peers": print_peer_table,
    "pyramids": print_pyramid_table,
    "inputs": print_variant_table,
    "related": print_related_table,
    "hard": print_worst_case_table,
    "memory": print_memory_table,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a directory of real maps, to use in place of synthetic ones"
    )
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    arguments = parser.parse_args()
    load_cases = cache(partial(maps.load, data_directory=arguments.data))
    for name in arguments.tables:
        TABLES[name](load_cases)


if __name__ == "__main__":
    main()

"""Threads, fork, signals and memory limits."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import generate
import matchdown as md

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")
requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")


def run_script(script):
    script = "import os, sys\nimport numpy as np\nimport matchdown as md\n" + textwrap.dedent(script)
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def make_large_map(seed, shape):
    return generate.make_blocky_map(np.random.default_rng(seed), shape, 50, boxes=2000)


@pytest.mark.parametrize("seed", range(6))
def test_result_is_independent_of_thread_count(seed):
    rng = np.random.default_rng(seed)
    labels = make_large_map(seed, [(1100, 1200), (100, 110, 120)][seed % 2])
    options = generate.make_grid_keywords(rng, labels.shape, max_factor=12) | generate.make_options(
        rng, labels.ndim
    )
    serial = md.solve(labels, **options, threads=1)
    for threads in (2, 5):
        parallel = md.solve(labels, **options, threads=threads)
        np.testing.assert_array_equal(parallel.target, serial.target)
        np.testing.assert_array_equal(parallel.regions["area"], serial.regions["area"])
        np.testing.assert_array_equal(md.downsample(labels, **options, threads=threads), serial.target)


def test_batch_is_split_across_threads():
    labels = make_large_map(0, (20, 256, 256))
    expected = [md.downsample(label_map, 8) for label_map in labels]
    np.testing.assert_array_equal(md.downsample(labels, 8, axes=(1, 2), threads=3), expected)


def test_concurrent_calls_match_serial_calls():
    maps = [make_large_map(0, (900, 900)), *(generate.make_problem(seed)[0] for seed in range(3))]
    calls = [(labels, factor) for labels in maps for factor in (2, 3, 8)] * 8
    expected = [md.downsample(*call) for call in calls]
    with ThreadPoolExecutor(8) as pool:
        for target, serial in zip(pool.map(lambda call: md.downsample(*call), calls), expected, strict=True):
            np.testing.assert_array_equal(target, serial)


@requires_posix
def test_threads_work_after_fork():
    assert run_script("""
        labels = np.random.default_rng(0).integers(0, 9, (200, 200)).repeat(7, 0).repeat(7, 1)
        expected = md.downsample(labels, 8, threads=4)
        if os.fork() == 0:
            os._exit(int((md.downsample(labels, 8, threads=4) != expected).any()))
        print(os.wait()[1])
    """) == ["0"]


@requires_posix
@pytest.mark.parametrize("threads", [1, 2])
def test_keyboard_interrupt_stops_long_call(threads):
    # The last pixel is fractional, so an uninterrupted call would raise ValueError instead.
    assert run_script(f"""
        import signal
        labels = np.tile(np.random.default_rng(0).integers(0, 9, (256, 256)).astype("f4"), (600, 1, 1))
        labels[-1, -1, -1] = 0.5
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            md.downsample(labels, 2, axes=(1, 2), threads={threads})
        except KeyboardInterrupt as interrupt:
            print("stopped", interrupt.__context__, md.downsample([1, 2], 1).sum())
    """) == ["stopped", "None", "3"]


@requires_linux
@pytest.mark.parametrize("threads", [1, 2])
def test_allocation_failure_raises_memory_error(threads):
    outcomes = run_script(f"""
        import resource
        old_limits = resource.getrlimit(resource.RLIMIT_AS)
        labels = np.random.default_rng(0).integers(0, 1000, (1200, 1200), "u4")
        calls = [
            lambda: md.downsample(labels, 2, threads={threads}),
            lambda: md.downsample(labels, 2, repair=True, threads={threads}),
            lambda: md.downsample(labels, 2, preserve="area", threads={threads}),
            lambda: md.solve(labels, 2, threads={threads}).regions,
        ]
        for call in calls:
            for headroom_mib in (1, 4, 10, 25, 50):
                used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                resource.setrlimit(resource.RLIMIT_AS, (used_bytes + (headroom_mib << 20), old_limits[1]))
                try:
                    call()
                except MemoryError:
                    print("MemoryError")
                resource.setrlimit(resource.RLIMIT_AS, old_limits)
        print(md.downsample([1, 2], 1).sum())
    """)
    assert outcomes.count("MemoryError") >= 6
    assert outcomes[-1] == "3"


@requires_linux
@pytest.mark.parametrize("option", ["background=ids", "ignore=ids", "priority=ranks"])
def test_large_label_options_raise_memory_error(option):
    outcomes = run_script(f"""
        import resource
        old_limits = resource.getrlimit(resource.RLIMIT_AS)
        labels, ids = np.arange(64, dtype="u8"), tuple(range(300_000))
        ranks = dict.fromkeys(ids, 1)
        for headroom_mib in (0, 2, 4, 6, 8, 12, 16, 24, 32, 40, 200):
            used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used_bytes + (headroom_mib << 20), old_limits[1]))
            try:
                outcome = md.downsample(labels, 2, {option}).size
            except MemoryError:
                outcome = "MemoryError"
            resource.setrlimit(resource.RLIMIT_AS, old_limits)
            print(outcome)
    """)
    assert (outcomes[0], outcomes[-1]) == ("MemoryError", "32")


@requires_linux
@pytest.mark.parametrize(
    ("shape", "factor", "limit"),
    [((2**31,), 8, "pixels along an axis"), ((2**16, 2**16), 2**16, "pixels in a cell")],
)
def test_size_limits_raise_value_error(shape, factor, limit):
    # The pages of this array are never accessed, so the kernel never allocates them.
    try:
        labels = np.zeros(shape, np.uint8)
    except MemoryError:
        pytest.skip("needs 4 GiB of address space")
    with pytest.raises(ValueError, match=f"too many {limit}: .* the limit is"):
        md.downsample(labels, factor)

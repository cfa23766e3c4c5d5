"""Timing, peak memory measurement, and Markdown tables."""

import subprocess
import sys
import time
from pathlib import Path

PEAK_MEMORY_SCRIPT = """
import numpy as np, matchdown as md
from benches.common import maps
from benches.common.measure import measure_added_bytes
{setup}
results = []
print(measure_added_bytes(lambda: results.append({call})) - getattr(results[0], "nbytes", 0))
"""


def time_call(call):
    """Return the duration of `call()` in seconds, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def measure_best_times(*calls, rounds=9, budget=1.0):
    """Return the minimum duration of each of `calls`, in seconds.

    Calls are interleaved so that noise affects them equally. Each is repeated up to `rounds` times, until it
    has used `budget` seconds.
    """
    best = [float("inf")] * len(calls)
    elapsed = [0.0] * len(calls)
    for _ in range(rounds):
        for index, call in enumerate(calls):
            if elapsed[index] < budget:
                seconds, _ = time_call(call)
                best[index] = min(best[index], seconds)
                elapsed[index] += seconds
    return best


def measure_added_bytes(call):
    """Return the peak increase in resident memory during `call()`, in bytes. Linux only."""

    def read_kilobytes(field):
        return int(Path("/proc/self/status").read_text().partition(field + ":")[2].split()[0])

    Path("/proc/self/clear_refs").write_text("5")
    initial_kilobytes = read_kilobytes("VmRSS")
    call()
    return 1024 * (read_kilobytes("VmHWM") - initial_kilobytes)


def measure_extra_bytes(setup, expression):
    """Return the peak memory of `expression` in a new Linux process, excluding the array it returns."""
    script = PEAK_MEMORY_SCRIPT.format(setup=setup, call=expression)
    return int(subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2]))


def print_table(title, headings, rows):
    """Print a Markdown table, flushing each row as `rows` yields it."""
    print(f"\n## {title}\n\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for row in rows:
        cells = (format_number(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def format_number(number):
    return f"{number:,.{0 if number >= 100 else 1 if number >= 10 else 2 if number >= 0.1 else 3}f}"

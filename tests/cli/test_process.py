import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from matchdown.cli._app import app


def run_python(*arguments, stdout=subprocess.PIPE, **options):
    command = [sys.executable, *arguments]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=30, **options)


def test_help_loads_no_format_or_plotting_library():
    result = run_python("-X", "importtime", "-m", "matchdown", "--help")
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Usage: matchdown" in result.stdout
    assert "click" in imported_modules
    assert not imported_modules & {
        "PIL",
        "dask",
        "jinja2",
        "matplotlib",
        "nibabel",
        "scipy",
        "tifffile",
        "tqdm",
        "zarr",
    }


@pytest.mark.parametrize(("missing_module", "extra"), [("click", "cli"), ("PIL", "io")])
def test_missing_library_error_names_extra(save_labels, missing_module, extra):
    save_labels("in/a.png")
    save_labels("in/b.png")
    code = f"import sys; sys.modules['{missing_module}'] = None; from matchdown.cli import main; main()"
    result = run_python("-c", code, "downsample", "in", "out", "--factor", "2")
    (error_line,) = result.stderr.splitlines()
    assert (result.returncode, f'pip install ".[{extra}]"' in error_line) == (1, True)


@pytest.mark.parametrize("command", app.commands)
def test_command_help_has_examples(run_cli, command):
    assert f"Examples:\n    matchdown {command} " in run_cli(f"{command} --help").stdout


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    "command_line", ["compare a.npy --factor 2", "compare a.npy --factor 2 --json", "--help"]
)
def test_full_stdout_reports_one_error(save_labels, command_line):
    save_labels("a.npy")
    with Path("/dev/full").open("w") as full_device:
        result = run_python("-m", "matchdown", *command_line.split(), stdout=full_device)
    (error,) = result.stderr.splitlines()
    assert (result.returncode, "No space left" in error) == (1, True)
    assert command_line == "--help" or "standard output" in error


def test_unencodable_file_name_is_escaped(save_labels):
    save_labels("a.npy")
    command_line = ["downsample", "a.npy", "\u7d30.npy", "--factor", "2"]
    result = run_python("-m", "matchdown", *command_line, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (result.returncode, r"to \u7d30.npy." in result.stdout) == (0, True)


BLOCKED_WORKER_SCRIPT = """
import os, signal, threading
from matchdown.cli import main
from matchdown.io._datasets import reader

def interrupt_and_block(*arguments):
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()

signal.signal(signal.SIGINT, signal.default_int_handler)
reader.decode = interrupt_and_block
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows sends Ctrl-C in another way")
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_sigint_does_not_wait_for_workers(save_labels, jobs):
    save_labels("in/a.npy")
    save_labels("in/b.npy")
    result = run_python(
        "-c", BLOCKED_WORKER_SCRIPT, "downsample", "in", "out", "--factor", "2", "--jobs", jobs
    )
    assert result.returncode == -signal.SIGINT
    assert "Traceback" not in result.stderr

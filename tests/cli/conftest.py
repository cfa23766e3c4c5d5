import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import matchdown as md
from matchdown.cli._app import app


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_cli():
    """Return a function that runs `command_line`, asserts `exit_code`, and parses JSON output as `.json`."""

    def invoke_app(command_line, exit_code=0):
        result = CliRunner().invoke(app, command_line, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        result.json = json.loads(result.stdout) if "--json" in command_line else None
        return result

    return invoke_app


@pytest.fixture
def save_labels():
    """Return a function that writes `labels`, by default a sparse seeded random map, and returns them."""
    rng = np.random.default_rng(0)

    def write_labels(name, labels=None, shape=(18, 22)):
        if labels is None:
            labels = (rng.integers(1, 30, shape) * (rng.random(shape) < 0.12)).astype(np.uint8)
        md.io.write(name, md.io.LabelFile(np.asarray(labels)), overwrite=True)
        return np.asarray(labels)

    return write_labels


@pytest.fixture
def read_tree():
    """Return a function that reads the files under `directory` into a dict, keyed by relative path."""
    return lambda directory: {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in Path(directory).rglob("*")
        if path.is_file()
    }

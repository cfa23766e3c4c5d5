"""Time the CLI in a new process, against a minimal script with the same I/O."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import matchdown as md
from benches.common import maps

BASELINE_SCRIPT = """
import sys
from pathlib import Path
import numpy as np
from PIL import Image

source, out = map(Path, sys.argv[1:])
out.mkdir()
for path in sorted(source.glob("*.png")):
    Image.fromarray(np.asarray(Image.open(path))[::8, ::8]).save(out / path.name)
"""

# The subdirectory of --data for each dataset, and the file count and shape of its synthetic substitute.
DATASETS = {
    "bbbc038": ("bbbc038/labels", 670, (360, 360)),
    "bbbc039": ("bbbc039/labels", 197, (520, 696)),
    "coco": ("coco/panoptic_val2017", 100, (480, 640)),
}


def run_python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True).stdout


@pytest.fixture(autouse=True)
def _cache_bytecode(monkeypatch, tmp_path_factory):
    """An installed package has bytecode, so compiling the sources must not count as start-up time."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))


@pytest.fixture(scope="module")
def source_directory(request, dataset, tmp_path_factory):
    subdirectory, file_count, shape = DATASETS[dataset]
    if data_directory := request.config.getoption("--data"):
        return data_directory / subdirectory
    source_directory = tmp_path_factory.mktemp(dataset)
    arrays = [maps.make_blobs(shape, 44, 12, seed) for seed in range(10)]
    if dataset == "coco":
        palette = np.random.default_rng(0).integers(0, 256, (45, 3), np.uint8)
        palette[0] = 0
        arrays = [palette[labels] for labels in arrays]
    for index in range(file_count):
        Image.fromarray(arrays[index % 10]).save(source_directory / f"{index}.png")
    return source_directory


@pytest.mark.benchmark(group="start")
@pytest.mark.parametrize(
    ("arguments", "expected_output"),
    [(("-c", "import numpy; print('done')"), b"done"), (("-m", "matchdown", "--help"), b"Examples")],
    ids=["import numpy", "matchdown --help"],
)
def test_startup_time(benchmark, arguments, expected_output):
    assert expected_output in benchmark.pedantic(run_python, arguments, rounds=15, warmup_rounds=1)


@pytest.mark.parametrize("method", ["plain loop", "matchdown", "matchdown --jobs 1"])
@pytest.mark.parametrize("dataset", DATASETS, scope="module")
def test_directory_downsample_speed(benchmark, source_directory, tmp_path, dataset, method):
    benchmark.group = f"directory of {dataset}"
    output_directories = (tmp_path / str(index) for index in itertools.count())

    def run():
        if method == "plain loop":
            return run_python("-c", BASELINE_SCRIPT, source_directory, next(output_directories))
        options = ["--factor", 8, *method.split()[1:]]
        return run_python(
            "-m", "matchdown", "downsample", source_directory, next(output_directories), *options
        )

    benchmark.pedantic(run, rounds=5, warmup_rounds=1)
    source_paths = sorted(source_directory.iterdir())
    assert len(list((tmp_path / "0").iterdir())) == len(source_paths)
    if method != "plain loop":
        expected = md.downsample(md.io.read(source_paths[0]).labels, 8)
        assert np.array_equal(
            md.io.read(tmp_path / "0" / source_paths[0].name, grey_ids=True).labels, expected
        )

"""The `pyramid` command on one file, compared with `io.read`, `md.pyramid` and `io.write` alone.

python -m benches.scripts.pyramid_command [--data DIR]
"""

import argparse
import subprocess
import sys
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from click.testing import CliRunner

import matchdown as md
from benches.common import maps
from benches.common.measure import measure_best_times, print_table
from matchdown.cli._app import app

FACTORS = [2, 4, 8]
FILES = [
    "vessels/01L.png",
    "nifti/ct_organs.nii.gz",
    "nifti/head_float32.nii.gz",
    "platynereis/truth.tif",
    "connectomics/pinky40_256.npz",
]
LIBRARY_SCRIPT = f"""
import matchdown as md

file = md.io.read(source)
for factor, target in zip({FACTORS}, md.pyramid(file.labels, {FACTORS}, axes=file.axes)):
    md.io.write(out / str(factor) / source.name, file.with_target(target, factor))
"""
SCRIPT_PREAMBLE = "import sys, pathlib; source, out = map(pathlib.Path, sys.argv[1:])"


def measure_row(source, directory):
    output_directories = (directory / f"{source.name}-{index}" for index in count())
    directory_by_method = {}

    def make_path_arguments(method):
        directory_by_method[method] = next(output_directories)
        return [str(source), str(directory_by_method[method])]

    def make_command_arguments():
        return ["pyramid", *make_path_arguments("command"), "--factors", *map(str, FACTORS)]

    def run_library():
        exec(
            LIBRARY_SCRIPT,
            dict(zip(["source", "out"], map(Path, make_path_arguments("library")), strict=True)),
        )

    run_process = partial(subprocess.run, check=True, capture_output=True)
    warm = measure_best_times(
        run_library, lambda: CliRunner().invoke(app, make_command_arguments(), catch_exceptions=False)
    )
    cold = measure_best_times(
        lambda: run_process(
            [sys.executable, "-c", SCRIPT_PREAMBLE + LIBRARY_SCRIPT, *make_path_arguments("library")]
        ),
        lambda: run_process([sys.executable, "-m", "matchdown", *make_command_arguments()]),
        budget=2,
    )
    for factor in FACTORS:
        assert (
            len(
                {
                    (output_directory / str(factor) / source.name).read_bytes()
                    for output_directory in directory_by_method.values()
                }
            )
            == 1
        )
    return source.name, *cold, cold[1] / cold[0], *warm, warm[1] / warm[0]


def write_synthetic_files(directory):
    for kind, name in [("frame", "frame.png"), ("embryo", "embryo.tif"), ("neurons", "neurons.nii.gz")]:
        md.io.write(directory / name, md.io.LabelFile(maps.generate_cases(kind)[0].labels))
        yield directory / name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a directory of real maps, to use in place of synthetic ones"
    )
    data_directory = parser.parse_args().data
    with TemporaryDirectory() as name:
        directory = Path(name)
        sources = (
            [data_directory / file for file in FILES] if data_directory else write_synthetic_files(directory)
        )
        headings = ["file", "library", "command", "ratio", "library, warm", "command, warm", "ratio"]
        title = "Seconds for a whole process, and within a warm one"
        print_table(title, headings, (measure_row(source, directory) for source in sources))


if __name__ == "__main__":
    main()

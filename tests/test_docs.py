"""Run the examples and commands in the README and the docs, and check their links."""

import json
import re
import shlex
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from click.testing import CliRunner
from distributed import LocalCluster
from PIL import Image

import matchdown as md
import ome_stores
import snippets
from matchdown.cli._app import app

PYTHON_PAGES = [
    page
    for page in snippets.PAGES
    if snippets.extract_code_blocks(page, "python") and page not in snippets.INTEROP_PAGES
]
COMMANDS = [
    line.removeprefix("matchdown ")
    for page in snippets.PAGES
    for block in snippets.extract_code_blocks(page, "sh")
    for line in block.splitlines()
    if line.startswith("matchdown ")
]
SCHEDULER_ADDRESS = "tcp://127.0.0.1:8786"


@pytest.fixture(autouse=True)
def _use_empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")


@pytest.mark.parametrize("page", PYTHON_PAGES, ids=lambda page: page.name)
def test_python_examples_run(page):
    assert {"md", "metrics", "side_by_side"} & set(snippets.run_python_blocks(page))


def test_readme_example_output_matches_comments(capsys):
    readme = snippets.PAGES[0]
    snippets.run_python_blocks(readme)
    expected_lines = re.findall(
        r"^print.*  # (.*)", "".join(snippets.extract_code_blocks(readme, "python")), re.MULTILINE
    )
    assert capsys.readouterr().out.splitlines() == expected_lines != []


def write_command_inputs():
    labels_2d = ome_stores.generate_speckled_labels((24, 32), dtype="uint8")
    volume = ome_stores.generate_speckled_labels((64, 64, 40), dtype="uint16")
    png_stems = ["mask", "masks/a", "cells/a_masks", "cells/a_cp_masks", "truth/a", "slices/0", "slices/1"]
    for name in [*(f"{name}.png" for name in png_stems), "stack.tif"]:
        Path(name).parent.mkdir(exist_ok=True)
        md.io.write(name, md.io.LabelFile(labels_2d if name.endswith("png") else volume))
    md.io.write("organs.nii.gz", md.io.LabelFile(volume, affine=np.eye(4)))
    md.io.write("bold.nii.gz", md.io.LabelFile(volume[:20, :20, :12], affine=np.diag([3, 3, 3, 1])))
    segments = [{"id": int(label), "category_id": 1, "iscrowd": 0} for label in np.unique(labels_2d)[1:]]
    index = {
        "images": [{"id": 1, "height": 24, "width": 32}],
        "annotations": [{"image_id": 1, "file_name": "a.png", "segments_info": segments}],
        "categories": [{"id": 1, "isthing": 1}],
    }
    for directory in ("val", "pred", "panoptic_val2017"):
        Path(directory).mkdir()
        Image.fromarray(np.dstack([labels_2d, 0 * labels_2d, 0 * labels_2d])).save(f"{directory}/a.png")
        Path(f"{directory}.json").write_text(json.dumps(index))
    ome_stores.write_image_with_labels(
        Path("image.zarr"), labels_2d, "0.5", [((24, 32), (1, 1)), ((12, 16), (2, 2))]
    )
    ome_stores.write_labels(Path("ids.zarr"), volume)


@pytest.mark.parametrize("command", COMMANDS)
def test_shell_commands_succeed(command, request):
    write_command_inputs()
    if SCHEDULER_ADDRESS in command:
        cluster = LocalCluster(
            n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
        )
        request.addfinalizer(cluster.close)
        command = command.replace(SCHEDULER_ADDRESS, cluster.scheduler_address)
    result = CliRunner().invoke(app, shlex.split(command, comments=True), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", snippets.PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-").lower() for title in headings]

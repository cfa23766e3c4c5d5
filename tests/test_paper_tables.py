"""Tests of `benches.paper.tables` on a temporary data directory."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

COMMAND = [sys.executable, "-m", "benches.paper.tables"]
ROOT = Path(__file__).parents[1]


def parse_tables(text):
    """Return the cells of each Markdown table row in `text`, keyed by (dataset, table title, row name)."""
    cells_by_row = {}
    for line in text.splitlines():
        if line.startswith("## "):
            dataset = line[3:].partition(",")[0]
        elif line.startswith("### "):
            table = line[4:]
        elif line.startswith("|"):
            name, *cells = (cell.strip() for cell in line.split("|")[1:-1])
            cells_by_row[dataset, table, name] = cells
    return cells_by_row


def test_tables_for_instance_and_panoptic_datasets(tmp_path):
    labels = np.zeros((32, 32), np.uint8)
    labels[:16, :16] = 1
    labels[20:22, 20:22] = 2
    labels[:16, 31] = 3
    (tmp_path / "cells/labels").mkdir(parents=True)
    Image.fromarray(labels).save(tmp_path / "cells/labels/a.PNG")
    (tmp_path / "scenes/panoptic").mkdir(parents=True)
    Image.fromarray(np.dstack([labels, 0 * labels, 0 * labels])).save(tmp_path / "scenes/panoptic/a.png")
    segments = [{"id": id_, "category_id": id_, "iscrowd": int(id_ == 3)} for id_ in (1, 2, 3)]
    index = {"annotations": [{"file_name": "a.png", "segments_info": segments}]}
    (tmp_path / "scenes/panoptic.json").write_text(json.dumps(index))

    stdout = subprocess.check_output([*COMMAND, tmp_path, "--plots", tmp_path / "plots"], text=True, cwd=ROOT)
    table = parse_tables(stdout)
    assert table["cells", "Regions lost (%)", "majority"] == ["33.33", "66.67", "66.67", "66.67"]
    assert table["cells", "Regions lost (%)", "background=0"] == ["0.00"] * 4
    assert table["cells", "Reconstruction PQ", "majority"] == ["80.0", "50.0", "50.0", "50.0"]
    assert table["scenes", "Regions lost (%)", "majority"] == ["0.00", "50.00", "50.00", "50.00"]
    assert table["scenes", "Reconstruction PQ", "majority"] == ["100.0", "50.0", "50.0", "50.0"]
    assert table["scenes", "Run time over that of majority pooling", "majority"] == ["1.00"] * 4
    assert {path.name for path in (tmp_path / "plots").iterdir()} == {"loss-cells.png", "loss-scenes.png"}


def test_command_rejects_directory_without_dataset(tmp_path):
    result = subprocess.run([*COMMAND, tmp_path], capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 2
    assert "contains no dataset: expected label files in labels/" in result.stderr

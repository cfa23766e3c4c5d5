import base64
import sys
from html.parser import HTMLParser
from io import BytesIO
from pathlib import Path
from typing import override

import numpy as np
import pytest
from PIL import Image

import matchdown as md

MAIN_METHODS = ["nearest_exact", "majority", "matchdown", "matchdown_area"]


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text("utf-8"))

    @override
    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    @override
    def handle_data(self, data):
        self.text += data


def test_compare_table_and_json_match_audit(run_cli, save_labels):
    sources = [save_labels("in/a.png"), save_labels("in/b.npy", shape=(6, 7, 8))]
    methods = run_cli("compare in --factor 4 --json").json["methods"]
    lost_count = sum(md.audit(labels, md.baselines.strided(labels, 4), 4).n_lost for labels in sources)
    assert (len(methods), methods["strided"]["n_lost"]) == (13, lost_count)
    assert methods["matchdown"]["n_lost"] == methods["matchdown"]["lower_bound"]
    rows = [line.split() for line in run_cli("compare in --factor 4 --method strided").stdout.splitlines()]
    rows = [row for row in rows if row and row[0] in methods][:5]
    assert [row[0] for row in rows] == [*MAIN_METHODS, "strided"]
    assert rows[4][1] == str(lost_count)


@pytest.mark.parametrize("grid", ["--spacing 2.5", "--spacing 2", "--like reference.nii"])
def test_compare_on_physical_grid_audits_the_written_target(run_cli, grid):
    labels = np.random.default_rng(0).choice(4, (12, 14, 10), p=[0.94, 0.02, 0.02, 0.02]).astype("u1")
    md.io.write("a.nii", md.io.LabelFile(labels, affine=np.eye(4)))
    affine = np.array([[2.4, 0.7, 0, -1], [-0.7, 2.4, 0, 2], [0, 0, 3, 1], [0, 0, 0, 1]])
    md.io.write("reference.nii", md.io.LabelFile(np.zeros((5, 5, 3), "u1"), affine=affine))
    methods = run_cli(f"compare a.nii {grid} --report r.html --json").json["methods"]
    assert list(methods) == MAIN_METHODS
    for method, objective in {"matchdown": "regions", "matchdown_area": "area"}.items():
        written = run_cli(f"downsample a.nii {objective}.nii {grid} --preserve {objective} --json").json
        for key in ("n_regions", "n_lost", "area_difference"):
            assert methods[method][key] == written[key]
    assert methods["matchdown"]["n_lost"] < min(methods[name]["n_lost"] for name in MAIN_METHODS[:2])
    assert "mm^3" in ParsedPage("r.html").text
    assert "--factor" in run_cli(f"compare a.nii {grid} --method strided", 2).stderr


def test_html_report_opens_on_image_and_locates_losses(run_cli, save_labels):
    labels = np.zeros((8, 8), "u1")
    labels[4:6, 4:8], labels[7, 5] = 1, 200
    save_labels("a.png", labels)
    run_cli("compare a.png --factor 4 --report r.html")
    page = ParsedPage("r.html")
    tags = [tag for tag, _ in page.tags]
    assert tags.index("img") < tags.index("table")
    assert "<td>7, 5</td><td>1 to 0 source pixels</td><td>lost</td>" in Path("r.html").read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids these names")
def test_html_report_is_self_contained_and_escapes_names(run_cli, save_labels):
    name = '<script>"{{ 1 }}" & $x$ onload=1.npy'
    save_labels(f"<i>/{name}", shape=(6, 17, 18))
    save_labels("<i>/fewer.png")
    Path("<i>/<u>.png").touch()
    run_cli("compare <i> --factor 4 --method strided --report r.html --worst 1", 1)
    page = ParsedPage("r.html")
    assert all(text in page.text for text in (name, "<u>.png", "Losses of <i> at", "strided"))
    assert sum(tag == "figure" for tag, _ in page.tags) == 2
    assert not {"script", "i", "u", "link"} & {tag for tag, _ in page.tags}
    images = [attributes for tag, attributes in page.tags if tag == "img"]
    assert [list(image) for image in images] == [["src", "alt"]] * 3
    for image in images:
        Image.open(BytesIO(base64.b64decode(image["src"].removeprefix("data:image/png;base64,")))).verify()


def test_html_report_requires_overwrite_to_replace(run_cli, save_labels):
    save_labels("a.png", np.zeros((4, 4), "u1"))
    Path("r.html").write_text("mine")
    assert "--overwrite" in run_cli("compare a.png --factor 2 --report r.html", 1).stderr
    assert ".html" in run_cli("compare a.png --factor 2 --report a.png --overwrite", 1).stderr
    assert Path("r.html").read_text() == "mine"
    run_cli("compare . --factor 2 --report r.html --overwrite")
    assert "0 regions" in ParsedPage("r.html").text

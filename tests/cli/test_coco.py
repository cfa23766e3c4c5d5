import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import matchdown as md

WALL, CAT, CROWD, SPECK = 0x010101, 0x030201, 0x000900, 7
FILE_NAME = "caf\u00e9.png"


@pytest.fixture
def coco_index():
    ids = np.array(
        [
            [WALL, WALL, WALL, WALL, WALL, WALL],
            [WALL, CROWD, WALL, WALL, WALL, WALL],
            [WALL, WALL, CAT, CAT, CAT, CAT],
            [WALL, WALL, CAT, CAT, CAT, SPECK],
        ],
        "<u4",
    )
    Path("val").mkdir()
    Image.fromarray(ids[..., None].view("u1")[..., :3]).save(f"val/{FILE_NAME}")
    segments = [
        {
            "id": segment_id,
            "category_id": 1,
            "iscrowd": int(segment_id == CROWD),
            "area": 99,
            "bbox": [9, 9, 9, 9],
        }
        for segment_id in (WALL, CAT, CROWD, SPECK)
    ]
    document = {
        "images": [{"id": 1, "height": 4, "width": 6}, {"id": 2, "height": 1, "width": 1}],
        "annotations": [{"image_id": 1, "file_name": FILE_NAME, "segments_info": segments}],
        "categories": [{"id": 1, "name": "b\u00eate"}],
    }
    Path("val.json").write_text(json.dumps(document))
    return document


def test_coco_treats_crowds_as_background_and_rewrites_index(run_cli, coco_index):
    assert run_cli("downsample val small --factor 2 --coco val.json --json").json["n_regions"] == 3
    assert md.io.read(f"small/{FILE_NAME}").labels.tolist() == [[WALL] * 3, [WALL, CAT, SPECK]]
    document = json.loads(Path("small.json").read_bytes())
    segments = document["annotations"][0]["segments_info"]
    assert [(segment["id"], segment["area"], segment["bbox"]) for segment in segments] == [
        (WALL, 4, [0, 0, 3, 2]),
        (CAT, 1, [1, 1, 1, 1]),
        (SPECK, 1, [2, 1, 1, 1]),
    ]
    assert document["images"] == [{"id": 1, "height": 2, "width": 3}]
    assert document["categories"] == coco_index["categories"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_json_accepts_encodings(run_cli, coco_index, encoding):
    text = json.dumps(coco_index, indent=1, sort_keys=True, ensure_ascii=False).replace("\u00e9", "e\u0301")
    Path("other.json").write_text(text, encoding, newline="\r\n")
    run_cli("downsample val a --factor 2 --coco val.json")
    run_cli("downsample val b --factor 2 --coco other.json")
    assert Path("a.json").read_bytes() == Path("b.json").read_bytes()


def test_coco_resume_writes_identical_index(run_cli, coco_index):
    run_cli("pyramid val out --factors 2 4 --coco val.json")
    content = Path("out/4.json").read_bytes()
    Path("out/4.json").unlink()
    run_cli("pyramid val out --factors 2 4 --coco val.json --resume")
    assert Path("out/4.json").read_bytes() == content


def test_coco_input_index_is_never_overwritten(run_cli, coco_index):
    assert (
        "never replaced"
        in run_cli(f"downsample val/{FILE_NAME} val.png --factor 2 --coco val.json --overwrite", 1).stderr
    )
    assert json.loads(Path("val.json").read_text()) == coco_index


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ("segments_info", "segmentation", "'segments_info' is missing"),
        ('"iscrowd": 1', '"iscrowd": "1"', "iscrowd must be 0 or 1"),
        ("]}]", "", "not a COCO panoptic JSON"),
        (".png", "2.png", "no annotation"),
        (str(CAT), "5", f"has the id {CAT}"),
    ],
)
def test_coco_rejects_invalid_index(run_cli, coco_index, old_text, new_text, message):
    Path("val.json").write_text(json.dumps(coco_index).replace(old_text, new_text))
    assert message in run_cli("downsample val small --factor 2 --coco val.json", 1).stderr
    assert not list(Path().glob("small*"))

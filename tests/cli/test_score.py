import json
from pathlib import Path

import numpy as np
import pytest
import tifffile

from matchdown import metrics


def test_score_matches_evaluate_dataset(run_cli, save_labels):
    pairs = [(save_labels(f"t/{name}.png"), save_labels(f"p/{name}.npy")) for name in ("a", "s/a", "b")]
    result = run_cli("score t p --threshold 0.2 --strict --ignore 3 --json").json
    dataset = metrics.evaluate_dataset(pairs, 0.2, strict=True, ignore=3)
    assert result["pooled"] == pytest.approx(dataset.pooled.as_dict())
    assert result["mean"] == pytest.approx(dataset.mean.as_dict())
    assert result["counts"]["count_error"] == dataset.counts.count_error


def test_pairing_of_two_files_ignores_names(run_cli, save_labels):
    save_labels("truth.png", [[0, 1, 1, 1, 1]])
    save_labels("guess.tif", [[0, 1, 1, 2, 2]])
    assert ["accuracy", "0.5000"] in map(str.split, run_cli("score truth.png guess.tif").stdout.splitlines())


@pytest.mark.parametrize(
    ("arguments", "names", "unpaired"),
    [
        ("t p", "t/1_gt.png t/2_gt.png p/1_cp_masks.tif p/2_cp_masks.tif", ""),
        ("t p", "t/caf\u00e9.png t/b.png p/cafe\u0301_pred.PNG p/c_pred.png", "t/b.png p/c_pred.png"),
        ("t p", "t/a_1.png p/a_2.png", "t/a_1.png p/a_2.png"),
        ("t p", "t/a.png t/a.tif p/a.png", "t/a.png t/a.tif p/a.png"),
        ("t p --pred-suffix _b", "t/a.png p/a_b.png", ""),
        ("t t/p", "t/a.png t/p/a.png", ""),
        ("t t --truth-suffix _masks --pred-suffix _cp_masks", "t/a_masks.png t/a_cp_masks.png", ""),
    ],
)
def test_pairing_matches_names_without_suffix(run_cli, save_labels, arguments, names, unpaired):
    for name in names.split():
        save_labels(name, [[1]])
    result = run_cli(f"score {arguments} --json", int(bool(unpaired))).json
    assert result["unpaired"] == [str(Path(name)) for name in unpaired.split()]
    assert 2 * len(result["files"]) == len(names.split()) - len(unpaired.split())
    assert result["skipped"]["unmatched"] == 0


def test_score_accepts_same_directory_twice(run_cli, save_labels):
    save_labels("t/a.png")
    result = run_cli("score t t --json").json
    assert (result["pooled"]["f1"], result["skipped"]["unmatched"]) == (1, 0)


def test_score_continues_after_invalid_pair(run_cli, save_labels):
    for name, labels in {"t/a": [[0]], "p/a": [[0]], "t/b": [[1]], "p/b": [[1, 1]]}.items():
        save_labels(f"{name}.png", labels)
    result = run_cli("score t p --json", 1)
    assert result.stderr == f"Error: {Path('p/b.png')}: has shape (1, 2), but {Path('t/b.png')} has (1, 1)\n"
    assert result.json["pooled"]["f1"] is None


def test_regions_option_splits_mask_into_components(run_cli, save_labels):
    save_labels("t.png", [[255, 0, 255, 0, 9]])
    save_labels("p.png", [[1, 0, 0, 0, 1]])
    pooled = run_cli("score t.png p.png --regions components --ignore 9 --json").json["pooled"]
    assert (pooled["tp"], pooled["fp"], pooled["fn"]) == (1, 0, 1)


def test_score_treats_time_points_as_images(run_cli, save_labels):
    tifffile.imwrite("t.tif", np.ones((2, 2, 2), "u1"), imagej=True, metadata={"axes": "TYX"})
    save_labels("p.npy", np.arange(1, 3).repeat(4).reshape(2, 2, 2))
    assert run_cli("score t.tif p.npy --json").json["pooled"]["tp"] == 2


def test_panoptic_quality_matches_by_category(run_cli, save_labels):
    for side, sky_category in (("t", 20), ("p", 21)):
        save_labels(f"{side}/a.png", [[1, 1, 2, 2]])
        segments = [{"id": 1, "category_id": 10}, {"id": 2, "category_id": sky_category}]
        annotations = [{"file_name": "a.png", "segments_info": segments}]
        coco_index = {"annotations": annotations, "categories": [{"id": 10, "isthing": 1}]}
        Path(f"{side}.json").write_text(json.dumps(coco_index))
    result = run_cli("score t p --coco t.json p.json --json").json
    assert [result[part]["pq"] for part in ("pooled", "things", "stuff")] == pytest.approx([1 / 3, 1, 0])

"""The format of the run manifest, and the manifests that earlier releases wrote."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

import matchdown as md
from matchdown.cli._batch.manifest import MANIFEST_NAME

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
MANIFEST_PATH = Path("in/small", MANIFEST_NAME)


@pytest.fixture
def command_line(run_cli, tmp_path):
    """Write the targets of two sources, delete one as if the run was interrupted, and return the command."""
    Path("in").mkdir()
    for name in "ab":
        nibabel.Nifti1Image(np.eye(8, dtype="u1")[..., None].repeat(2, 2), np.eye(4)).to_filename(
            f"in/{name}.nii"
        )
    nibabel.Nifti1Image(np.zeros((4, 4, 2), "u1"), np.diag([2, 2, 1, 1])).to_filename("ref.nii")
    command_line = f"downsample '{tmp_path / 'in'}' in/small --like '{tmp_path / 'ref.nii'}'"
    run_cli(command_line)
    Path("in/small/b.nii").unlink()
    return command_line


def install_version_2_manifest(directory, release):
    """Copy the manifest that release 0.2.0 wrote for `command_line` in /data/study."""
    text = (FIXTURE_DIRECTORY / "manifest_v2.json").read_text()
    MANIFEST_PATH.write_text(text.replace("/data/study", directory.as_posix()).replace("0.2.0", release))


def assert_manifest_has_no_path():
    text = MANIFEST_PATH.read_text()
    assert json.loads(text)["version"] == 3
    assert not {"/", "\\"} & set(text)


@pytest.mark.usefixtures("command_line")
def test_manifest_contains_no_path():
    assert_manifest_has_no_path()


@pytest.mark.usefixtures("command_line")
def test_resume_skips_outputs_after_dataset_is_moved(run_cli):
    Path("moved").mkdir()
    for name in ("in", "ref.nii"):
        shutil.move(name, "moved")
    result = run_cli("downsample moved/in moved/in/small --like moved/ref.nii --resume --json").json
    assert (result["n_resumed"], result["n_written"]) == (1, 1)


@pytest.mark.usefixtures("command_line")
def test_resume_rejects_different_reference(run_cli):
    shutil.copy("ref.nii", "other.nii")
    assert "settings for like" in run_cli("downsample in in/small --like other.nii --resume", 1).stderr


def test_resume_verifies_outputs_with_version_1_manifest(run_cli, command_line):
    shutil.copy(FIXTURE_DIRECTORY / "manifest_v1.txt", MANIFEST_PATH)
    result = run_cli(f"{command_line} --resume --json").json
    assert (result["n_unchanged"], result["n_written"], result["skipped"]["targets"]) == (1, 1, 1)
    assert_manifest_has_no_path()


@pytest.mark.parametrize(("release", "count_key"), [(md.__version__, "n_resumed"), ("0.1.9", "n_unchanged")])
def test_resume_upgrades_version_2_manifest(run_cli, command_line, tmp_path, release, count_key):
    install_version_2_manifest(tmp_path, release)
    assert "settings for kappa" in run_cli(f"{command_line} --kappa 0.5 --resume", 1).stderr
    result = run_cli(f"{command_line} --resume --json").json
    assert (result[count_key], result["n_written"], result["skipped"]["targets"]) == (1, 1, 1)
    assert_manifest_has_no_path()


def test_resume_of_complete_run_upgrades_version_2_manifest(run_cli, command_line, tmp_path):
    run_cli(command_line)
    install_version_2_manifest(tmp_path, md.__version__)
    assert run_cli(f"{command_line} --resume --json").json["n_resumed"] == 2
    assert_manifest_has_no_path()

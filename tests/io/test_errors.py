"""The classes and fields of the exceptions that `read` and `write` raise."""

import errno

import numpy as np
import pytest

import matchdown as md
from matchdown import errors


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "labels.npy"
    np.save(path, np.zeros((4, 4), np.uint8))
    return path


def test_missing_file_raises_source_not_found_error(tmp_path):
    with pytest.raises(errors.SourceNotFoundError, match=r"missing\.npy") as caught:
        md.io.read(tmp_path / "missing.npy")
    assert caught.value.path == str(tmp_path / "missing.npy")
    assert caught.value.errno == errno.ENOENT


def test_truncated_file_raises_invalid_file_error(path):
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(errors.InvalidFileError) as caught:
        md.io.read(path)
    assert caught.value.path == str(path)


def test_pixel_limit_raises_size_limit_error(path):
    with pytest.raises(errors.SizeLimitError, match="max_pixels=16") as caught:
        md.io.read(path, max_pixels=15)
    assert caught.value.path == str(path)
    assert caught.value.option == "max_pixels"


def test_existing_output_raises_output_exists_error(path):
    with pytest.raises(errors.OutputExistsError, match="overwrite=True") as caught:
        md.io.write(path, md.io.read(path))
    assert caught.value.path == str(path)

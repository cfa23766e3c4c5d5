import json

import pytest

import matchdown as md
from matchdown._extras import require


def test_require_returns_module():
    assert require("json", "cli") is json


def test_require_error_names_install_command():
    with pytest.raises(
        ModuleNotFoundError, match=r'needs not_installed,.*pip install "\.\[zarr\]"'
    ) as raised:
        require("not_installed.part", "zarr")
    assert isinstance(raised.value, md.errors.MissingExtraError)
    assert raised.value.name == "not_installed"


def test_dir_lists_lazy_submodules():
    assert {"io", "metrics", "plot", *md.__all__} <= set(dir(md))

"""Access to optional libraries, which only an extra installs."""

import sys
from importlib import import_module
from types import ModuleType

from .errors import MissingExtraError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`. If it or one of its dependencies is missing, the error says how to install `extra`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as cause:
        error = MissingExtraError(
            f"this needs {cause.name or module}, which comes with matchdown's '{extra}' extra: "
            f'run `pip install ".[{extra}]"` in a clone of matchdown'
        )
        error.name = cause.name
        raise error from cause


def is_instance(value: object, module: str, class_name: str) -> bool:
    """Test for a class without importing `module`: if it is not in `sys.modules`, no instance exists."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))

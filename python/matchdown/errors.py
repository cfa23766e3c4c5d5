"""The exceptions that matchdown raises.

Each is also the built-in exception that suits its cause, so `except ValueError` catches an invalid option.

Examples
--------
>>> import matchdown as md
>>> try:
...     md.downsample([1, 2], 2, kappa=3)
... except md.errors.InvalidOptionError as error:
...     print(error.option)
kappa
"""

import os
from string.templatelib import Template

from ._messages import Message

__all__ = [
    "AccessDeniedError",
    "ForkError",
    "InvalidFileError",
    "InvalidLabelsError",
    "InvalidOptionError",
    "LabelTypeError",
    "LockLostError",
    "MatchdownError",
    "MissingExtraError",
    "OptionTypeError",
    "OutputExistsError",
    "ResumeError",
    "SizeLimitError",
    "SourceNotFoundError",
    "StorageError",
    "UnsupportedFileError",
]


class MatchdownError(Exception):
    """The base class of all these exceptions."""

    path: str | None
    """The path or URL that caused the error, if there is one."""
    option: str | None
    """The name of the argument that caused the error, if there is one."""

    def __init__(self, message: str | Template, *, path: object = None, option: str | None = None) -> None:
        super().__init__(Message(message))
        self.path = None if path is None else os.fspath(path) if isinstance(path, os.PathLike) else str(path)
        self.option = option


class InvalidOptionError(MatchdownError, ValueError):
    """An argument has an invalid value, or conflicts with another argument or with the input."""


class OptionTypeError(MatchdownError, TypeError):
    """An argument has an invalid type, or an unknown name."""


class InvalidLabelsError(MatchdownError, ValueError):
    """An array or image has values, a shape or a geometry that the call cannot use."""


class LabelTypeError(MatchdownError, TypeError):
    """An array or image has a type or dtype that the call cannot use."""


class InvalidFileError(MatchdownError, ValueError):
    """A file or store is corrupt, or its metadata is inconsistent."""


class UnsupportedFileError(InvalidFileError):
    """A file or store is well-formed, but cannot be read or written as requested."""


class SizeLimitError(MatchdownError, ValueError):
    """An input exceeds a documented limit of size."""


class ResumeError(MatchdownError, ValueError):
    """An unfinished run has another source or other options than the run that would resume it."""


class SourceNotFoundError(MatchdownError, FileNotFoundError):
    """An input, or a file that it refers to, does not exist."""


class OutputExistsError(MatchdownError, FileExistsError):
    """Writing would replace existing data."""


class StorageError(MatchdownError, OSError):
    """Reading, listing, writing or deleting has failed."""


class AccessDeniedError(StorageError, PermissionError):
    """The storage has denied a request."""


class LockLostError(StorageError):
    """Another run has taken over the destination."""


class MissingExtraError(MatchdownError, ModuleNotFoundError):
    """A library is missing that one of matchdown's extras installs. `name` is that of its module."""


class ForkError(MatchdownError, RuntimeError):
    """A forked process cannot use TensorStore, because its parent has."""

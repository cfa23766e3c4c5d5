"""Errors that are raised again with more context."""

from string.templatelib import Template

from ..errors import InvalidFileError, MatchdownError


def wrap_file_error(error: Exception, message: Template, path: object) -> MatchdownError:
    """Return a `ValueError` with `message`. It keeps the class and fields of one of matchdown's own."""
    if not isinstance(error, MatchdownError):
        return InvalidFileError(message, path=path)
    error_class = type(error) if isinstance(error, ValueError) else InvalidFileError
    return error_class(message, path=error.path or path, option=error.option)

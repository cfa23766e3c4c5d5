"""The command line. Commands import their libraries lazily, which keeps start-up fast.

_commands/  a module for each command, and the store variants of `pyramid` and `compare`
_batch/     finding, loading and writing files, and running tasks on a thread pool
_options/   flags, grouped into typed settings classes
_output/    text, JSON, HTML and error messages
"""

import sys

from .._extras import require

__all__ = ["main"]


def main() -> None:
    """Run the `matchdown` command, and exit."""
    try:
        require(f"{__name__}._main", "cli").run_app()
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}")

"""The process around the Click application: standard streams, signals and the exit status."""

import gc
import io
import os
import signal
import sys

import click

from ._app import app


def run_app() -> None:
    # The collection at exit then skips the objects of the imported modules.
    gc.freeze()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file name may contain characters that the terminal's encoding cannot represent.
        sys.stdout.reconfigure(errors="backslashreplace")
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _handle_first_interrupt)
    try:
        sys.exit(app(prog_name="matchdown", windows_expand_args=False, standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        # A normal exit would join the worker threads, which cannot be interrupted inside a codec.
        # Terminating by SIGINT also stops a calling shell loop.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    except OSError as error:
        sys.exit(f"Error: {error}")
    finally:
        _discard_unwritable_output()


def _handle_first_interrupt(signal_number: int, frame: object) -> None:
    """Restore the default handler, so that a second SIGINT kills the process and cannot raise in cleanup."""
    signal.signal(signal_number, signal.SIG_DFL)
    raise KeyboardInterrupt


def _discard_unwritable_output() -> None:
    """Redirect a failing stdout to the null device, or the flush at exit would print a second error."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

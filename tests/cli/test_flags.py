"""The flags that are generated from the option schema, and their rendering in messages."""

import click
import pytest

from matchdown._messages import Argument, Message
from matchdown._options.schema import OPTION_SPECS
from matchdown.cli._app import app
from matchdown.cli._output.errors import render_message


@pytest.mark.parametrize("command", ["compare", "downsample", "pyramid"])
def test_every_schema_flag_exists_and_defaults_to_none(command):
    context = app.commands[command].make_context(command, [".", "out"][: 1 if command == "compare" else 2])
    for name, spec in OPTION_SPECS.items():
        if spec.cli:
            assert context.params[name] is None


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        (Argument("overwrite", True), "--overwrite"),
        (Argument("overwrite", False), "overwrite=False"),
        (Argument("large_first", False), "--no-large-first"),
        (Argument("axes", (0, 1)), "--axes 0 1"),
        (Argument("background", None), "--background none"),
        (Argument("key", "two words"), "--key 'two words'"),
        (Argument("key"), "--key"),
        (Argument("threads", 2), "--jobs 2"),
        (Argument("unit", "meter"), 'unit="meter"'),
    ],
)
def test_render_message_formats_arguments_as_flags(argument, expected):
    with click.Context(app.commands["downsample"]):
        assert render_message(Message(t"pass {argument}")) == f"pass {expected}"


def test_render_message_leaves_plain_text_unchanged():
    with click.Context(app.commands["downsample"]):
        assert render_message("cannot read threshold=1.png") == "cannot read threshold=1.png"

"""The command reference of the manual, which an MkDocs hook generates."""

import runpy
from pathlib import Path

from matchdown.cli._app import app

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def test_reference_lists_every_flag_of_every_command():
    render_page = runpy.run_path(str(DOCS_DIRECTORY / "theme/cli_reference.py"))["on_page_markdown"]
    page = render_page((DOCS_DIRECTORY / "reference/cli.md").read_text("utf-8"))
    sections = dict(section.split("\n", 1) for section in page.split("\n## ")[1:])
    assert sections.keys() == app.commands.keys()
    for name, command in app.commands.items():
        flags = [flag for param in command.params for flag in param.opts if flag.startswith("-")]
        assert [flag for flag in flags if flag not in sections[name]] == []

"""An MkDocs hook that inserts the help text of each command into the reference."""

import click

from matchdown.cli._app import app

PLACEHOLDER = "<!-- commands -->"
LINE_WIDTH = 88


def on_page_markdown(markdown, **_):
    return markdown.replace(PLACEHOLDER, render_commands()) if PLACEHOLDER in markdown else markdown


def render_commands():
    parent = click.Context(app, info_name="matchdown", terminal_width=LINE_WIDTH, **app.context_settings)
    return "\n\n".join(
        f"## {name}\n\n```text\n{click.Context(command, parent, name).get_help()}\n```"
        for name, command in app.commands.items()
    )

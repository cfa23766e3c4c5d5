"""An MkDocs hook that adds the repository's changelog to the site."""

from pathlib import Path

from mkdocs.structure.files import File

CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"


def on_files(files, config):
    content = CHANGELOG.read_text("utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "changelog.md", content=content))
    return files

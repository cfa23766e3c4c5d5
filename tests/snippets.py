"""The examples in the README and the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The examples on these pages import third-party packages, so they run in tests/interop.
INTEROP_PAGES = [ROOT / "docs/migrating.md", ROOT / "docs/vision.md"]


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run_python_blocks(page):
    """Execute the Python code blocks of `page` as one program, and return its globals."""
    namespace = {"__name__": page.stem}
    exec("\n".join(extract_code_blocks(page, "python")), namespace)
    return namespace

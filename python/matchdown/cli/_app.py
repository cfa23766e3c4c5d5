"""The `matchdown` command."""

import click

from .._core import __version__
from ._commands.compare import compare
from ._commands.downsample import downsample
from ._commands.pyramid import pyramid
from ._commands.score import score

EXAMPLES = """\b
Examples:
  matchdown compare masks --factor 8 --report report.html
  matchdown downsample masks targets --factor 8
"""


@click.group(
    commands=[compare, downsample, pyramid, score],
    epilog=EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def app() -> None:
    """Downsample label maps without losing small objects.

    Each command takes a label file (PNG, TIFF, NIfTI, NRRD, MetaImage, MGZ, Analyze or NumPy), or a directory
    tree of them. pyramid and compare also take stores.
    """

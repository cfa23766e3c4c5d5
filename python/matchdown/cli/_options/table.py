"""The option group of the region table of `matchdown downsample` and `matchdown pyramid`."""

from pathlib import Path

from .._output.csv_table import declare_table_option
from .groups import OptionGroup


class TableSettings(OptionGroup):
    table_path: Path | None = declare_table_option()

"""Reports of what a target keeps of its source.

`counts` declares each count, and `measures` computes it from a `Report`, whose lazy fields come from
`ReportData`. `totals` sums reports, `records` converts them for JSON, and `tables` formats them.
"""

from .audits import audit_majority_on_grid, audit_target_on_grid
from .counts import COUNTS, MAJORITY_SUFFIX, format_percent
from .data import ReportData
from .records import Record, make_level_record, make_record, make_totals_record, sum_records
from .report import Conflict, Report, freeze_arrays
from .tables import format_headline, make_level_table, make_method_table, make_summary_table
from .totals import Totals

__all__ = [
    "COUNTS",
    "MAJORITY_SUFFIX",
    "Conflict",
    "Record",
    "Report",
    "ReportData",
    "Totals",
    "audit_majority_on_grid",
    "audit_target_on_grid",
    "format_headline",
    "format_percent",
    "freeze_arrays",
    "make_level_record",
    "make_level_table",
    "make_method_table",
    "make_record",
    "make_summary_table",
    "make_totals_record",
    "sum_records",
]

"""Text files: their lines, fields, headers, numbers and dates."""

from ._dates import from_fields, from_parts, from_words, seconds
from ._files import NOT_TEXT, FilePath, line_error, read_bytes, read_lines, some, split_lines, suffix_of
from ._header import Header, find_header, labels_between_spaces, with_units
from ._numbers import BLANKS, is_number
from ._reading import Finding, Reading, entries, findings_at
from ._rows import Index, Rows, per_distinct
from ._split import read_rows, separator_of
from ._table import Column, Table, named, read_table, relabelled

__all__ = [
    "BLANKS",
    "NOT_TEXT",
    "Column",
    "FilePath",
    "Finding",
    "Header",
    "Index",
    "Reading",
    "Rows",
    "Table",
    "entries",
    "find_header",
    "findings_at",
    "from_fields",
    "from_parts",
    "from_words",
    "is_number",
    "labels_between_spaces",
    "line_error",
    "named",
    "per_distinct",
    "read_bytes",
    "read_lines",
    "read_rows",
    "read_table",
    "relabelled",
    "seconds",
    "separator_of",
    "some",
    "split_lines",
    "suffix_of",
    "with_units",
]

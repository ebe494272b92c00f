"""Text files: their lines, fields, headers, numbers and dates. Nothing here knows what a pick or a model is."""

from ._dates import from_fields, from_parts, from_words, seconds
from ._files import FilePath, line_error, read_lines, read_text, some, split_lines
from ._reading import Finding, Reading, findings_at
from ._rows import Rows, is_number, per_distinct, read_rows
from ._table import Table, find_header, named, read_table

__all__ = [
    "FilePath",
    "Finding",
    "Reading",
    "Rows",
    "Table",
    "find_header",
    "findings_at",
    "from_fields",
    "from_parts",
    "from_words",
    "is_number",
    "line_error",
    "named",
    "per_distinct",
    "read_lines",
    "read_rows",
    "read_table",
    "read_text",
    "seconds",
    "some",
    "split_lines",
]

"""A sheet of an Excel workbook as CSV, with a line for each of its rows."""

import csv
import io
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..._exceptions import InputError

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet

MOST_BYTES = 10**9  # Unpacked. A full sheet of a million picks in 14 columns takes 0.6 GB.
MOST_CELLS = 50_000_000
_MOST_ROWS = 2**20  # Excel's own limit.


def sheet_as_csv(path: str, name: str | None) -> str:
    """The named sheet, or else the only one that holds a table."""
    import openpyxl

    try:
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            if (size := sum(part.file_size for part in zipfile.ZipFile(file).infolist())) > MOST_BYTES:
                raise InputError(f"{path} unpacks to {size / 1e9:.1f} GB, and the limit is {MOST_BYTES / 1e9:g} GB.")
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            chosen = [s for s in sheets if (s.title.casefold() == name.casefold() if name else _holds_a_table(s))]
            if len(chosen := chosen or sheets[: name is None]) != 1:
                titles = [sheet.title for sheet in chosen or sheets]
                raise InputError(f"{path} has the sheets {', '.join(titles)}. Name one, as in '{path}#{titles[0]}'.")
            return _as_csv(path, chosen[0])
    except (InputError, OSError):
        raise
    except Exception as error:  # A damaged workbook raises whatever its zip and XML parsers do.
        raise InputError(f"Cannot read {path} as a workbook: {error}") from None


def _rows(sheet: "Worksheet", most: int) -> Iterator[tuple]:
    sheet.reset_dimensions()  # Some programs state a wrong size, to which rows would be cut or padded.
    return itertools.islice(sheet.iter_rows(values_only=True), most)


def _holds_a_table(sheet: "Worksheet") -> bool:
    """As a cover sheet or a list of settings does not."""
    rows = ([str(value) for value in row if value is not None] for row in _rows(sheet, 200))
    figures = ([any(map(str.isdigit, cell)) for cell in row] for row in rows)
    return sum(any(row) if len(row) > 2 else sum(row) == 2 for row in figures) > 1


def _as_csv(path: str, sheet: "Worksheet") -> str:
    text, cells, width = io.StringIO(), 0, 0
    writer = csv.writer(text, lineterminator="\n")
    for row in _rows(sheet, _MOST_ROWS):
        values = ["" if value is None else " ".join(str(value).split()) for value in row]
        # A row ends at its last value, but CSV needs the empty cells up to the header's end.
        width = max(width, len(values))
        writer.writerow(values + [""] * (width - len(values)))
        if (cells := cells + width) > MOST_CELLS or text.tell() > MOST_BYTES:
            raise InputError(f"{path} has over {MOST_CELLS:,} cells or {MOST_BYTES / 1e9:g} GB of text, the limits.")
    return text.getvalue()

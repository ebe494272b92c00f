"""GEO-EAS, a table whose header runs down the page."""

from .._text import Rows, is_number


def geo_eas(rows: Rows) -> tuple[list[str], Rows] | None:
    """After a title come the number of columns, their names on a line each, and then the rows."""
    rows = rows.data()
    for row in range(min(len(rows), 20)):
        first, *rest = rows.fields(row)
        if first.isdecimal() and first.isascii() and len(first) < 4 and all(map(is_number, rest)):
            names, body = rows[row + 1 : row + 1 + int(first)], rows[row + 1 + int(first) :]
            if int(first) < 3 or not len(body) or names.are_numbers(0).any() or not body[:1].are_numbers(0).all():
                return None
            return [" ".join(names.fields(k)) for k in range(len(names))], body
    return None

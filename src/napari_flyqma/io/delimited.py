"""Find the table in a text file: its separator, header and rows, and numbers as people spell them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from napari_flyqma.model import limits
from napari_flyqma.model.errors import InputError

# Commas come last, since between other separators they may be decimal.
_SEPARATORS = "\t;|,"
_ROWS_EXAMINED = 200
# TrackMate repeats its header as names, short names and units.
_MOST_EXTRA_HEADERS = 3
# Rules, rows of bare separators, comments and Markdown's fences.
_NO_RECORD = re.compile(r"^(?:[-=_*#,;|\t ]+|# .*|```\w*)$", re.MULTILINE)
# The rows that Fiji's Summarize, or a person in Excel, puts under a table.
_SUMMARIES = "total|totals|sum|mean|average|median|sd|stdev|sem|min|max"
_MOST_SUMMARIES = 12
_MISSING = ("", "na", "nan", "n/a", "n.a.", "null", "none", "<na>", "-", "–", "—")
_MISSING_IN_EXCEL = ("#n/a", "#div/0!", "#num!", "#value!")
_TRUTH = {"true": True, "false": False}
# Spaces of all widths, and the Swiss apostrophe, only ever separate thousands.
_SPACERS = " \u00a0\u202f\u2009'’"
_INFINITY = r"inf(?:inity)?"


@dataclass(frozen=True)
class Layout:
    """`lines` come before the first row of values, and `width` is the most fields seen in one."""

    separator: str
    names: list[str]
    lines: int
    width: int


@dataclass(frozen=True)
class _Row:
    fields: list[str]
    last_line: int


def find_layout(text: str, known: Collection[str] = (), separators: str = _SEPARATORS) -> Layout:
    """Examine the start of a table. A row with one of the `known` lower-case names is surely the header."""
    head = text[: limits.ROW_CHARACTERS]
    splits = {separator: _split(head, separator) for separator in separators}
    separator = max(splits, key=lambda separator: _regularity(splits[separator]))
    if not _regularity(splits[separator]) and not known and separators == _SEPARATORS:
        # ImageJ's text images and NumPy's savetxt are separated by spaces; names in a sample sheet hold them.
        spaced = _split(head, " ")
        if len(spaced) > 1 and len(spaced[-1].fields) > 1 and all(map(is_number, spaced[-1].fields[:2])):
            separator, splits[" "] = " ", spaced
    rows = splits[separator]
    if not rows:
        too_long = f", or a value of more than the limit of {limits.FIELD_CHARACTERS:,} characters"
        raise InputError(f"it holds no table{too_long * (len(head) > limits.FIELD_CHARACTERS)}.")
    header = _find_header(rows, known)
    body = rows[header + 1 :]
    extra = 0 if known else _count_extra_headers(body)
    names = rows[header].fields
    # A row of units under the names has fewer different words than they have.
    if extra == 1 and len(set(names)) < len(set(body[0].fields)) and len(names) == len(body[0].fields):
        names = _under_objects(names, body[0].fields)
    width = max(len(row.fields) for row in rows[header:])
    return Layout(separator, names, rows[header + extra].last_line, width)


def rows_of_values(text: str, layout: Layout) -> str:
    """Blank out the lines that hold no record, so that the others keep their numbers for messages."""
    body = "\n" * layout.lines + "".join(text.split("\n", layout.lines)[layout.lines :])
    body = _NO_RECORD.sub("", body)
    separator = re.escape(layout.separator)
    summary = re.compile(rf'(?i)([0-9]*{separator})?"?({_SUMMARIES}):?"?{separator}')
    lines = body.rstrip("\n").rsplit("\n", _MOST_SUMMARIES)
    kept = len(lines)
    while kept > 1 and (not lines[kept - 1] or summary.match(lines[kept - 1])):
        kept -= 1
    records = "\n".join(lines[:kept])
    # A word that heads earlier rows too is a name, and a table of nothing but summaries is meant.
    earlier = records.rpartition("\n")[2]
    is_summary = kept < len(lines) and earlier and not summary.match(earlier)
    words = [match[2].casefold() for line in lines[kept:] if (match := summary.match(line))]
    return records + "\n" if is_summary and len(set(words)) == len(words) else body


def check_last_row(body: str, layout: Layout) -> None:
    """Refuse a file that stops within a row, which has no line end and is shorter than the row before."""
    if body.endswith("\n") or layout.separator == " ":
        return
    rows = _split("\n".join(body.rsplit("\n", 2)[-2:]), layout.separator)
    if len(rows) == 2:
        before, last = (row.fields for row in rows)
        if len(last) < min(len(before), len(layout.names)) and (len(last) > 1 or is_number(last[0])):
            raise InputError("it is cut off: its last row stops short.")


def _split(head: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    rows = (_Row([field.strip() for field in fields], reader.line_num) for fields in reader)
    filled = (row for row in rows if any(row.fields) and not re.fullmatch(r"sep=.?", row.fields[0]))
    try:
        return list(islice(filled, _ROWS_EXAMINED))
    except csv.Error:  # With the wrong separator a quote may never close.
        return []


def _regularity(rows: list[_Row]) -> int:
    """Count the rows that have the commonest number of fields, if there is a header to match them."""
    widths = Counter(len(row.fields) for row in rows if len(row.fields) > 1)
    has_header = any(sum(map(_is_text, row.fields)) > 1 for row in rows)
    if not widths or not has_header:
        return 0
    # Rows that end early, or with an extra separator, count for less.
    return max(widths.values()) + widths.total()


def _find_header(rows: list[_Row], known: Collection[str]) -> int:
    for number, row in enumerate(rows):
        if any(field.casefold() in known for field in row.fields):
            return number
    # Titles and notes have fewer words than the header, or other numbers of fields than the values below.
    usual = Counter(len(row.fields) for row in reversed(rows)).most_common(1)[0][0]
    words = [sum(map(_is_text, row.fields)) for row in rows]
    if not any(words):
        raise InputError("it has no header. Add a first row that names the columns.")
    enough = [number for number, count in enumerate(words) if count > 0.7 * max(words)]
    fitting = [n for n in enough if len(rows[n].fields) == usual and not rows[n].fields[0].startswith("# ")]
    # A header may lack the separator that ends each row of values, but values alone are never a header.
    named = [n for n in fitting if not any(map(is_number, rows[n].fields))]
    return (named or enough)[0]


def _count_extra_headers(body: list[_Row]) -> int:
    """Count the rows under the header that have words, and no number, where the rows below have numbers."""
    for count, row in enumerate(body[: _MOST_EXTRA_HEADERS + 1]):
        if numeric := [column for column, field in enumerate(row.fields) if is_number(field)]:
            above = (extra.fields for extra in body[:count])
            worded = all(any(_is_text(fields[c]) for c in numeric if c < len(fields)) for fields in above)
            return count if worded and len(numeric) > 1 else 0
    return 0


def _under_objects(objects: list[str], measures: list[str]) -> list[str]:
    """Name the columns under CellProfiler's row of objects. Of a repeated name, the nuclei's stays bare."""
    counts = Counter(measures)
    return [
        measure if counts[measure] == 1 or kind.casefold() == "nuclei" else f"{kind}_{measure}"
        for kind, measure in zip(objects, measures, strict=True)
    ]


def _is_text(field: str) -> bool:
    return not is_missing(field) and not is_number(field)


def _pattern(decimal: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACERS}][0-9]{{3}})+)"
    return rf"[-+−]?(?:(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:e[-+−]?[0-9]+)?|{_INFINITY})"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_NUMBER = re.compile("|".join(_PATTERNS.values()), re.IGNORECASE)


def is_number(text: str) -> bool:
    """Tell whether text is a number with either decimal mark."""
    return _NUMBER.fullmatch(text) is not None


def is_missing(text: str) -> bool:
    """Tell whether text stands for no value."""
    return text.casefold() in _MISSING + _MISSING_IN_EXCEL


def has_comma_numbers(column: pd.Series) -> bool:
    """Tell whether a column of text is numbers of which some have a comma."""
    return bool(column.str.contains(",", regex=False).any() and _fits(_values(column)).any(axis=1).all())


def find_decimal_mark(columns: list[pd.Series], separator: str) -> str:
    """Decide from all columns of text whether 1,234 is about one or about a thousand."""
    marks, doubtful = set(), None
    for column in columns:
        values = _values(column)
        fits = _fits(values)
        if fits.any(axis=1).all():
            marks |= {mark for mark in _PATTERNS if fits[mark].all() and not fits.all(axis=None)}
            if fits.all(axis=None) and (commas := values[values.str.contains(",", regex=False)]).size:
                doubtful = (column.name, commas.iloc[0])
    if len(marks) == 1:
        return marks.pop()
    if doubtful and (marks or separator != ";"):
        raise InputError(
            f"column '{doubtful[0]}' has {doubtful[1]}, whose comma may mark decimals or thousands. "
            "Save the table with decimal points and no thousands separators."
        )
    return "," if doubtful else "."


def parse_column(column: pd.Series, decimal: str) -> pd.Series:
    """Return a column of text as numbers or truth values if all of it is such, and else unchanged."""
    # Most columns of text show it at once.
    first = _values(column.dropna().head(20))
    if not all(is_number(text) or text in _TRUTH for text in first):
        return column
    values = _values(column)
    if len(values) and values.isin(_TRUTH).all():
        truth = values.map(_TRUTH)
        return (
            truth.astype(bool) if len(truth) == len(column) else truth.astype("boolean").reindex(column.index)
        )
    fits = _fits(values)
    if not fits.any(axis=1).all():
        return column
    # A column that has both marks takes each value as it can be read, the table's mark first.
    other = "," if decimal == "." else "."
    usual = fits[decimal] if not fits[other].all() or fits[decimal].all() else ~fits[other]
    plain = _plain(values, decimal).where(usual, _plain(values, other))
    whole = len(plain) == len(column) and plain.str.fullmatch(r"[-+]?[0-9]{1,18}").all()
    return plain.astype(object).astype(np.int64 if whole else float).reindex(column.index)


def _values(column: pd.Series) -> pd.Series:
    values = column.dropna().astype("string[pyarrow]").str.strip().str.lower()
    return values[~values.isin(_MISSING + _MISSING_IN_EXCEL)]


def _fits(values: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({mark: values.str.fullmatch(form).astype(bool) for mark, form in _PATTERNS.items()})


def _plain(values: pd.Series, decimal: str) -> pd.Series:
    digits = values.str.replace(f"[{_SPACERS}{'.' if decimal == ',' else ','}]", "", regex=True)
    return digits.str.replace(",", ".", regex=False).str.replace("−", "-", regex=False)

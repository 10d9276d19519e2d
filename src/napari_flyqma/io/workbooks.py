"""Workbooks, from and for Excel and Prism."""

import csv
import datetime
import io
import math
import numbers
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from napari_flyqma.io.files import AnyPath, open_archive, replacing
from napari_flyqma.model import limits

# Excel's limits on the rows under a header, and on a sheet's name.
_SHEET_ROWS = 1_048_575
_NAME_LENGTH = 31


def sheet_as_text(path: Path) -> str:
    """Write out the first sheet that has a table as CSV, so that one parser serves text and workbooks."""
    import openpyxl

    open_archive(path, limits.TABLE_BYTES).close()
    rows: list[dict[int, object]] = []
    with path.open("rb") as stream:
        for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                found = _filled_rows(sheet, path)
                if len(found) > 1 and any(map(max, found)):
                    rows = found
                    break
                rows = rows or found
    columns = sorted(set().union(*rows))
    limits.refuse_past(len(rows) * len(columns), limits.TABLE_VALUES, "values", path)
    # A workbook keeps each text once, however many cells have it.
    size = sum(len(value) for row in rows for value in row.values() if isinstance(value, str))
    limits.refuse_past(size, limits.TABLE_BYTES, "characters", path)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(row.get, columns) for row in rows)
    return text.getvalue()


def _filled_rows(sheet: Any, path: Path) -> list[dict[int, object]]:
    """Return the values of each row that has any, by the number of their column."""
    # The size that a sheet states may be wrong either way.
    sheet.reset_dimensions()
    rows, cells = [], 0
    for number, row in enumerate(sheet.iter_rows(values_only=True)):
        cells += len(row)
        limits.refuse_past(number, limits.CELLS, "rows", path)
        limits.refuse_past(cells, limits.TABLE_VALUES, "cells in use", path)
        if row.count(None) < len(row):
            rows.append({column: value for column, value in enumerate(row) if value is not None})
    return rows


def as_columns(table: pd.DataFrame, group: str, value: str) -> pd.DataFrame:
    """Lay out values with a column a group, the form of Prism's column tables."""
    groups = table.groupby(group, sort=False, observed=True)[value]
    return pd.DataFrame({str(name): values.reset_index(drop=True) for name, values in groups})


def write_workbook(path: AnyPath, sheets: Mapping[str, pd.DataFrame]) -> None:
    """Write a sheet a table: one header row, numbers as numbers, text as text and missing values blank.

    A table that is too long for Excel goes on in further sheets.
    """
    import xlsxwriter

    packed = io.BytesIO()
    with replacing(path) as temporary, TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # Rows go to a scratch file one by one, or each cell would stay in memory as an object.
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        # A fixed date makes the same tables the same file.
        book.set_properties({"created": datetime.datetime(2000, 1, 1)})
        headers = {side: book.add_format({"bold": True, "align": side}) for side in ("left", "right")}
        taken = {"history"}  # Excel keeps this name for itself.
        for name, table in sheets.items():
            # xlsxwriter drops the columns that Excel has no room for.
            limits.refuse_past(table.shape[1], limits.COLUMNS, "columns", path)
            for start in range(0, max(len(table), 1), _SHEET_ROWS):
                sheet = book.add_worksheet(_sheet_name(name, taken))
                _fill(sheet, table.iloc[start : start + _SHEET_ROWS], headers)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError, whose cause `replacing` tells the user
        temporary.write_bytes(packed.getbuffer())


def _sheet_name(wanted: str, taken: set[str]) -> str:
    stem = re.sub(r"[\[\]:*?/\\\x00-\x1f]", "_", wanted).strip("' ") or "table"
    if len(stem) > _NAME_LENGTH:  # names differ at either end
        stem = f"{stem[: _NAME_LENGTH // 2]}…{stem[-(_NAME_LENGTH // 2) :]}"
    name, number = stem, 1
    while name.casefold() in taken:
        number += 1
        name = f"{stem[: _NAME_LENGTH - len(str(number)) - 1]} {number}"
    taken.add(name.casefold())
    return name


def _fill(sheet: Any, table: pd.DataFrame, headers: Mapping[str, Any]) -> None:
    sheet.freeze_panes(1, 0)
    for column, (name, kind) in enumerate(table.dtypes.items()):
        sheet.set_column(column, column, max(len(str(name)) + 2, 11))
        sheet.write_string(0, column, str(name), headers["right" if kind.kind in "iuf" else "left"])
    for row, (values, missing) in enumerate(
        zip(table.itertuples(False, None), table.isna().to_numpy(), strict=True), 1
    ):
        for column in np.flatnonzero(~missing).tolist():
            value = values[column]
            if isinstance(value, bool | np.bool_):
                sheet.write_boolean(row, column, value)
            elif isinstance(value, numbers.Real) and math.isfinite(value):
                sheet.write_number(row, column, value)
            else:
                sheet.write_string(row, column, str(value))

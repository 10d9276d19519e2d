"""Write tables, images and workbooks for other programs."""

import datetime
import io
import math
import numbers
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from napari_flyqma.io.files import AnyPath, guard, replacing
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Array, LazyArray
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.parallel import thread_map
from napari_flyqma.model.schemes import UNLABELLED
from napari_flyqma.model.stack import NO_PIXEL_SIZE, PixelSize, Stack

# Past this many bytes of pixels, the 32-bit offsets of classic TIFF may not reach.
_BIGTIFF_BYTES = 2**32 - 2**28
_NO_GENOTYPE = 255
_ROWS_A_THREAD = 8192

# Excel's limits on the rows under a header, and on a sheet's name.
_SHEET_ROWS = 1_048_575
_NAME_LENGTH = 31


def write_table(path: AnyPath, table: pd.DataFrame, workers: int = 1) -> None:
    """Write a table, without its index, as .csv, .tsv, .parquet or .xlsx."""
    import pyarrow

    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        write_workbook(path, {"table": table})
        return
    if suffix not in (".csv", ".tsv", ".txt", ".parquet"):
        raise InputError(f"{path}: a table is saved as .csv, .tsv, .parquet or .xlsx.")
    with replacing(path) as temporary, temporary.open("wb") as file:
        if suffix == ".parquet":
            import pyarrow.parquet

            plain = table.rename(columns=str).apply(_one_type) if len(table) else table.rename(columns=str)
            pyarrow.parquet.write_table(pyarrow.Table.from_pandas(plain, preserve_index=False), file)
            return
        import pyarrow.csv

        names = [guard(str(name)) for name in table.columns]
        columns = [pyarrow.array(_guarded(column), from_pandas=True) for _, column in table.items()]
        rows = pyarrow.table(columns, names=names)

        def as_text(start: int) -> Any:
            text = pyarrow.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(
                include_header=not start, delimiter="," if suffix == ".csv" else "\t"
            )
            pyarrow.csv.write_csv(rows.slice(start, _ROWS_A_THREAD), text, options)
            return text.getvalue().to_pybytes()

        parts = thread_map(as_text, range(0, len(table) or 1, _ROWS_A_THREAD), workers)
        # Excel reads UTF-8 only after a byte-order mark, which other programs can do without.
        file.writelines([b"" if all(map(bytes.isascii, parts)) else b"\xef\xbb\xbf", *parts])


def write_labels(path: AnyPath, labels: LazyArray, pixel_size: PixelSize = NO_PIXEL_SIZE) -> None:
    """Write (T, Z, Y, X), (Z, Y, X) or (Y, X) whole numbers as a compressed, calibrated OME-TIFF.

    Bytes stay bytes. Other types become 16-bit where the numbers allow, which Fiji handles best.
    """

    def planes() -> Iterator[Array]:
        return (np.asarray(labels[index]) for index in np.ndindex(labels.shape[:-2]))

    dtype: np.dtype[Any] = np.dtype(np.uint8)
    if labels.dtype not in (np.uint8, bool):
        small = all(0 <= plane.min() <= plane.max() < 2**16 for plane in planes())
        dtype = np.dtype(np.uint16) if small else np.promote_types(labels.dtype, np.int32)
    frames, depth, height, width = (1, 1, *labels.shape)[-4:]
    converted = (plane.astype(dtype, copy=False) for plane in planes())
    _write_ome(path, converted, (frames, 1, depth, height, width), dtype, pixel_size, {}, compress=True)


def write_genotypes(
    path: AnyPath, labels: LazyArray, cells: pd.DataFrame, pixel_size: PixelSize = NO_PIXEL_SIZE
) -> None:
    """Paint one disc's (T, Z, Y, X) labels with the genotype + 1; 0 is background and 255 unlabelled."""
    frames = cells["t"] if "t" in cells else np.zeros(len(cells))

    def planes() -> Iterator[Array]:
        for t in range(labels.shape[0]):
            known = cells[(frames == t) & (cells["genotype"] != UNLABELLED)].sort_values("label")
            numbers = np.r_[0, known["label"], np.iinfo(np.int64).max]
            values = np.r_[0, known["genotype"] + 1, _NO_GENOTYPE].astype(np.uint8)
            for z in range(labels.shape[1]):
                plane = np.asarray(labels[t, z])
                found = np.searchsorted(numbers, plane)
                yield np.where(numbers[found] == plane, values[found], np.uint8(_NO_GENOTYPE))

    shape = (labels.shape[0], 1, *labels.shape[1:])
    _write_ome(path, planes(), shape, np.dtype(np.uint8), pixel_size, {}, compress=True)


def write_image(path: AnyPath, stack: Stack) -> None:
    """Write a stack as OME-TIFF with its channel names, colours and pixel size, a plane at a time."""
    channels: dict[str, Any] = {"Name": stack.channels}
    if any(stack.colors):
        # OME's colour is a signed integer of red, green, blue and alpha.
        colors = (bytes.fromhex(f"{(color or '#ffffff')[1:]}ff") for color in stack.colors)
        channels["Color"] = [int.from_bytes(color, "big", signed=True) for color in colors]
    metadata: dict[str, Any] = {"Name": stack.name, "Channel": channels}
    if stack.saturation and stack.data.dtype.kind == "u":
        metadata["SignificantBits"] = int(stack.saturation).bit_length()
    planes = (np.asarray(stack.data[index]) for index in np.ndindex(stack.data.shape[:3]))
    _write_ome(path, planes, stack.data.shape, stack.data.dtype, stack.pixel_size, metadata, compress=False)


def _write_ome(
    path: AnyPath,
    planes: Iterator[Array],
    shape: Sequence[int],
    dtype: np.dtype[Any],
    pixel_size: PixelSize,
    metadata: dict[str, Any],
    *,
    compress: bool,
) -> None:
    import tifffile

    if Path(path).suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"{path}: an image is saved as OME-TIFF, so its name must end in .tif or .tiff.")
    sizes = {f"PhysicalSize{axis}": size for axis, size in zip("ZYX", pixel_size, strict=True) if size}
    _, y, x = pixel_size
    with replacing(path) as temporary:
        tifffile.imwrite(
            temporary,
            planes,
            shape=shape,
            dtype=dtype,
            ome=True,
            bigtiff=bool(np.prod(shape, dtype=float) * dtype.itemsize > _BIGTIFF_BYTES),
            photometric="minisblack",
            # A fixed UUID makes the same image the same file.
            metadata={"axes": "TCZYX", "UUID": "", **sizes, **metadata},
            # Fiji reads these tags when it opens the file without Bio-Formats.
            resolution=(1e4 / x, 1e4 / y) if x and y else None,
            resolutionunit="centimeter" if x and y else None,
            compression="zlib" if compress else None,
            compressionargs={"level": 1} if compress else None,
            rowsperstrip=shape[-2],
            maxworkers=1,
        )


def _one_type(column: pd.Series) -> pd.Series:
    """Make text of a column that mixes types, which Arrow cannot hold."""
    if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
        return column.map(str, na_action="ignore")
    return column


def _guarded(column: pd.Series) -> Any:
    """Return a column for Arrow, with each distinct text guarded once."""
    if column.dtype.kind != "O":
        return (
            column.array if isinstance(column.dtype, pd.api.extensions.ExtensionDtype) else column.to_numpy()
        )
    codes, values = pd.factorize(_one_type(column))
    guarded = [guard(value) if isinstance(value, str) else value for value in values]
    return np.array([*guarded, None], object)[codes]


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

"""Write tables and images for other programs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_flyqma.io.files import AnyPath, replacing
from napari_flyqma.io.text import guard
from napari_flyqma.io.workbooks import as_columns as as_columns
from napari_flyqma.io.workbooks import write_workbook as write_workbook
from napari_flyqma.model.arrays import Array, LazyArray
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.parallel import thread_map
from napari_flyqma.model.schemes import UNLABELLED
from napari_flyqma.model.stack import NO_PIXEL_SIZE, PixelSize, Stack

# Past this many bytes of pixels, the 32-bit offsets of classic TIFF may not reach.
_BIGTIFF_BYTES = 2**32 - 2**28
_NO_GENOTYPE = 255
_ROWS_A_THREAD = 8192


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

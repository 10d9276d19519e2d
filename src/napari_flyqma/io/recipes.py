"""Recipes as TOML files."""

import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w

from napari_flyqma.io.atomic import replacing
from napari_flyqma.io.failures import AnyPath
from napari_flyqma.io.text import read_text, refuse_long_lines
from napari_flyqma.model import limits
from napari_flyqma.model.errors import InputError


def read_toml(path: AnyPath) -> dict[str, Any]:
    """Read a TOML file; a mistake in it is an `InputError` that gives its line."""
    # Text copied from a web page has no-break spaces.
    text = read_text(path, limits.RECIPE_BYTES).replace("\u00a0", " ")
    refuse_long_lines(text, limits.RECIPE_LINE, path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def write_toml(path: AnyPath, values: Mapping[str, Any]) -> None:
    """Write nested settings. TOML has no null, so a key whose value is None is left out."""
    with replacing(path) as temporary:
        temporary.write_bytes(tomli_w.dumps(_without_none(values)).encode())


def _without_none(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list | tuple) else value

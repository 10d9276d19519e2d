"""Filling a template. Every value is escaped, so users' names stay text."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from napari_flyqma import __version__
from napari_flyqma.io.files import replacing


def write_page(path: Path, template: str, **values: Any) -> None:
    """Write one of `templates/`, which extend `base.html`, as a whole file or not at all."""
    parts = _environment().get_template(template).generate(version=__version__, **values)
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="\n") as file,
    ):
        file.writelines(parts)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )

"""`recipe.toml`, and fitted annotation models as JSON."""

import json
from pathlib import Path

from napari_flyqma.annotation import AnnotationModel
from napari_flyqma.io.files import existing, read_toml, reading, replacing, write_toml
from napari_flyqma.model.errors import InputError
from napari_flyqma.study.recipe import Recipe


def read_recipe(path: Path) -> Recipe:
    """Read a recipe; a setting that it leaves out has its default."""
    values = read_toml(path)
    try:
        return Recipe.parse(values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def write_recipe(path: Path, recipe: Recipe) -> None:
    """Write every setting but those that are found from the data, since TOML has no empty value."""
    write_toml(path, recipe.model_dump(mode="json", exclude_none=True))


def read_model(path: Path) -> AnnotationModel:
    with reading(path):
        values = json.loads(existing(path).read_bytes())
    try:
        return AnnotationModel.parse(values)
    except InputError:
        raise InputError(f"{path} is not an annotation model.") from None


def write_model(path: Path, model: AnnotationModel) -> None:
    with replacing(path) as temporary:
        temporary.write_text(model.model_dump_json(indent=1), "utf-8")

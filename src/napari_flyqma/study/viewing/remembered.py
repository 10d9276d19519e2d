"""The roles that a user gave, kept for the next file with the same channels."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

from napari_flyqma.io.files import replacing
from napari_flyqma.model.errors import FlyqmaError
from napari_flyqma.study.recipe import Recipe
from napari_flyqma.study.storage.store import digest

# What follows from the staining and the tissue, and so holds for like files.
_KEPT = {"roles": True, "annotation": {"scheme"}, "comparison": {"age"}}


def remember(channels: Sequence[str], recipe: Recipe) -> None:
    """Keep the roles and the kind of mosaic. Failing to costs the user only a few clicks."""
    with suppress(FlyqmaError), replacing(_file(channels)) as temporary:
        temporary.write_text(recipe.model_dump_json(include=_KEPT), "utf-8")  # type: ignore[arg-type]


def recall(channels: Sequence[str]) -> Recipe:
    """Return a recipe with the roles last used for these channels, or else with none."""
    with suppress(OSError, ValueError):
        recipe = Recipe.model_validate_json(_file(channels).read_bytes())
        return recipe.replace(roles=recipe.roles.resolve(channels))
    return Recipe()


def _file(channels: Sequence[str]) -> Path:
    return platformdirs.user_config_path("napari-flyqma", False) / "roles" / f"{digest(tuple(channels))}.json"

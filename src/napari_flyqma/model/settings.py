"""The base of every step's settings, from which forms, options and `recipe.toml` derive."""

from collections.abc import Mapping
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from napari_flyqma.model.errors import InputError


class Frozen(BaseModel):
    """An immutable, checked value that is saved as JSON."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, ser_json_inf_nan="constants", defer_build=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check values that a user gave, and name each wrong one in an `InputError`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError("; ".join(_explain(problem) for problem in error.errors())) from None

    def replace(self, **changes: Any) -> Self:
        """Return a checked copy with some fields changed."""
        return self.parse({**dict(self), **changes})


class Settings(Frozen):
    """A step's settings. A field's `description` is its tooltip and its help text."""

    @model_validator(mode="before")
    @classmethod
    def _any_letter_case(cls, values: Any) -> Any:
        """People type names and words in any letter case, and `auto` for a setting's default."""
        if not isinstance(values, Mapping):
            return values
        tidied = {str(name).strip().casefold().replace("-", "_"): value for name, value in values.items()}
        if len(tidied) < len(values):
            raise ValueError("a setting is given twice, in different letter case")
        for name, field in cls.model_fields.items():
            if is_auto(tidied.get(name)) and "auto" not in get_args(field.annotation):
                del tidied[name]
            if get_origin(field.annotation) is Literal and isinstance(tidied.get(name), str):
                tidied[name] = tidied[name].strip().casefold()
        return tidied


def is_auto(value: object) -> bool:
    """Tell whether a value, alone or as a list of one, gives a setting back to the program."""
    words = value if isinstance(value, list | tuple) else [value]
    return len(words) == 1 and isinstance(words[0], str) and words[0].strip().casefold() == "auto"


def _explain(problem: Mapping[str, Any]) -> str:
    name = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        return f"there is no setting called '{name}'"
    cause = problem["msg"].removeprefix("Value error, ")
    return f"{name} cannot be {problem['input']!r}: {cause[:1].lower()}{cause[1:]}" if name else cause

"""One set of channel names for a whole study, whatever each file calls them."""

from collections.abc import Iterable, Sequence

from napari_flyqma.model.errors import InputError
from napari_flyqma.model.roles import Roles, find_channel, list_channels
from napari_flyqma.study.recipe import Recipe


def shared_roles(roles: Roles, discs: Iterable[Sequence[str]]) -> Roles:
    """Spell the roles as the first disc does that has all their channels."""
    for channels in discs:
        try:
            return roles.resolve(channels)
        except InputError:
            continue
    return roles


def match_channels(channels: Sequence[str], roles: Roles, shared: Roles) -> tuple[list[str], Roles]:
    """Give one disc's channels the study's names for their roles, and return its roles by those names.

    A channel that bears the study's name for another role shows that the files differ in their order.
    """
    own = roles.resolve(channels)
    names = list(channels)
    pairs = [*zip(own.marker, shared.marker, strict=False), *zip(own.reporter, shared.reporter, strict=False)]
    if own.nuclear and shared.nuclear:
        pairs.append((own.nuclear, shared.nuclear))
    for name, wanted in pairs:
        if name != wanted and wanted in channels:
            raise InputError(
                f"Its channels are in another order than the first disc's: {list_channels(channels)}. "
                "Give the roles by name, and not as C1, C2, ..."
            )
        names[find_channel(name, channels)] = wanted
    if len(set(names)) < len(names):
        raise InputError(f"Its channels, {list_channels(channels)}, do not match the first disc's.")
    return names, shared.replace(nuclear=own.nuclear and names[find_channel(own.nuclear, channels)])


def spell_channels(recipe: Recipe, channels: Sequence[str]) -> Recipe:
    """Spell the channels that settings name as `channels` does."""

    def spelled(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(channels[find_channel(name, channels)] for name in names)

    gate = recipe.comparison.gate
    return recipe.with_options(
        ring=spelled(recipe.measurement.ring),
        sources=spelled(recipe.bleedthrough.sources),
        yes_no=spelled(recipe.comparison.yes_no),
        gate=spelled([gate])[0] if gate else None,
    )


def require_nuclear(roles: Roles, channels: Sequence[str]) -> str:
    if roles.nuclear:
        return roles.nuclear
    if len(channels) == 1:
        return channels[0]
    raise InputError(f"Say which channel is the nuclear stain. The channels are {list_channels(channels)}.")


def require_marker(roles: Roles, channels: Sequence[str]) -> tuple[str, ...]:
    if not roles.marker:
        raise InputError(
            f"Say which channel is the clonal marker. The channels are {list_channels(channels)}."
        )
    return roles.marker

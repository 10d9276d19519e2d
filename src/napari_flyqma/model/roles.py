"""Which channel is the nuclear stain, the marker and the reporter, by one set of names in a whole study."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from napari_flyqma.model.errors import InputError
from napari_flyqma.model.settings import Settings

_NUCLEAR_STAIN = re.compile(r"dapi|hoechst|draq ?5|to-?pro", re.IGNORECASE)


def _as_names(value: Any) -> Any:
    if value is None:
        return ()
    return (str(value),) if isinstance(value, str | int) else value


#: Channel names; one name stands for a list of one.
Channels = Annotated[tuple[str, ...], BeforeValidator(_as_names)]


class Roles(Settings):
    """What each channel shows."""

    nuclear: Annotated[str | None, BeforeValidator(lambda v: str(v) if isinstance(v, int) else v)] = Field(
        None, description="The channel that stains every nucleus, such as DAPI."
    )
    marker: Channels = Field((), description="The channel that marks the clones; several for twin spots.")
    reporter: Channels = Field(
        (), description="The channel to compare between genotypes; none for a study of clone size."
    )

    def resolve(self, channels: Sequence[str]) -> Self:
        """Spell each role as `channels` does, and fill in a nuclear stain that its name settles."""

        def spelled(names: Sequence[str]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(channels[find_channel(name, channels)] for name in names))

        marker, reporter = spelled(self.marker), spelled(self.reporter)
        if both := [name for name in marker if name in reporter]:
            raise InputError(f"Channel {both[0]} cannot be both the marker and the reporter.")
        stains = [name for name in channels if _NUCLEAR_STAIN.search(name)]
        nuclear = spelled([self.nuclear]) if self.nuclear else stains
        return self.replace(
            nuclear=nuclear[0] if len(nuclear) == 1 else None, marker=marker, reporter=reporter
        )


def stain_column(columns: Iterable[object]) -> str | None:
    """Return the one column whose whole name says that it is a nuclear stain, if there is one."""
    stains = [name for name in map(str, columns) if _NUCLEAR_STAIN.fullmatch(name)]
    return stains[0] if len(stains) == 1 else None


def find_channel(name: str, channels: Sequence[str]) -> int:
    """Return the index of a channel given by its name, in any letter case, or as C1, C2, ..."""
    wanted = str(name).strip()
    if wanted in channels:
        return list(channels).index(wanted)
    matches = [index for index, channel in enumerate(channels) if channel.casefold() == wanted.casefold()]
    if len(matches) == 1:
        return matches[0]
    if (fiji := re.fullmatch(r"[cC]([0-9]+)", wanted)) and 1 <= int(fiji[1]) <= len(channels):
        return int(fiji[1]) - 1
    cause = (
        f"'{wanted}' is a bare number, and programs count channels from 0 or from 1"
        if wanted.isdecimal()
        else f"There is no channel '{wanted}'"
    )
    raise InputError(f"{cause}. The channels are {list_channels(channels)}.")


def list_channels(channels: Sequence[str]) -> str:
    """List channels for a message, each by both of its names."""
    numbered = ((f"C{number}", name) for number, name in enumerate(channels, 1))
    return ", ".join(name if name == fiji else f"{fiji} ({name})" for fiji, name in numbered)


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

"""Decide which stored axis is time, channel, depth and tile."""

from napari_flyqma.io.formats.stored import LINE_SCAN, Stored
from napari_flyqma.model.errors import InputError

# An unnamed axis of at most this length is taken for channels, and a longer one for depth.
_MOST_CHANNELS = 4
_UNSOUND = {"E": "a spectral sweep", "H": "a lifetime (FLIM) image", "A": "a series of view angles"}


def long_axes(stored: Stored) -> list[int]:
    """Return the numbers of the axes that users see and name: Y, X and those longer than 1."""
    return [n for n, axis in enumerate(stored.axes) if stored.shape[n] != 1 or axis in "YX"]


def name_axes(stored: Stored, given: str | None = None) -> str:
    """Return one of T, C, Z, Y, X or M (tile) for each of the `long_axes`.

    The `InputError` for a series with no sound reading ends a sentence that begins with its name.
    """
    axes = "".join(stored.axes[n] for n in long_axes(stored))
    shape = [stored.shape[n] for n in long_axes(stored)]
    if stored.refusal:
        raise InputError(stored.refusal)
    if 0 in shape:
        raise InputError("has no pixels")
    if axes.count("Y") != 1 or axes.count("X") != 1 or 1 in (shape[axes.index(axis)] for axis in "YX"):
        raise InputError(LINE_SCAN)
    if given:
        return _check_given(given.strip().upper(), axes, shape)
    for axis, length in zip(axes, shape, strict=True):
        if axis not in "TCZYXSMQ":
            what = _UNSOUND.get(axis, f"a scan along an axis '{axis}'")
            raise InputError(f"is {what} ({length} steps), which has no sound reading as channels or planes")
    named = _name_unknown(axes.replace("S", "C"), shape)
    if "Q" in named or any(named.count(axis) > 1 for axis in "TCZ"):
        raise InputError(f"has axes {_show(axes, shape)}, which do not fit time, channel, depth, y and x")
    return named


def _name_unknown(axes: str, shape: list[int]) -> str:
    if axes.endswith("QYX") and "C" not in axes and shape[-1] <= _MOST_CHANNELS < min(shape[-3:-1]):
        axes = axes[:-3] + "YXC"
    named = list(axes)
    unknown = [n for n, axis in enumerate(axes) if axis == "Q"]
    # Time comes first, so of three unnamed axes only the last two can be the channels.
    shortest = min(reversed(unknown[-2:]), key=shape.__getitem__, default=None)
    if shortest is not None and "C" not in axes and (shape[shortest] <= _MOST_CHANNELS or len(unknown) > 2):
        named[shortest] = "C"
        unknown.remove(shortest)
    for n, axis in zip(reversed(unknown), (axis for axis in "ZTC" if axis not in axes), strict=False):
        named[n] = axis
    return "".join(named)


def _check_given(given: str, axes: str, shape: list[int]) -> str:
    named, own = given.replace("S", "C"), axes.replace("S", "C")
    valid = {"Y", "X"} <= set(named) <= set("TCZYXM") and len(set(named)) == len(named)
    if valid and len(named) == len(axes):
        return named
    # In a batch some files lack an axis that the others have.
    if valid and "".join(axis for axis in named if axis in own) == own:
        return own
    raise InputError(
        f"cannot have axes '{given}': it is stored as {_show(axes, shape)}. Give one letter for each "
        "of these, in this order, from T (time), Z (depth), C (channel), M (tile), Y and X"
    )


def _show(axes: str, shape: list[int]) -> str:
    return f"{axes} ({' × '.join(map(str, shape))})"

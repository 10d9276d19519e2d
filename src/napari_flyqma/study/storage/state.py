"""The facts that a study stores, as they stand at one moment."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

Section = Mapping[str, str]


class Change(NamedTuple):
    """One fact before and after an edit, as JSON; None where it does not exist."""

    section: str
    key: str
    before: str | None
    after: str | None

    def reversed(self) -> "Change":
        return Change(self.section, self.key, self.after, self.before)


@dataclass(frozen=True)
class State:
    """Facts by section and key. It never changes, so a worker can read it while the user edits.

    Sections are read from disk when first needed. `saved` is shared with later states: a section is
    always read into it before its first change.
    """

    load: Callable[[str], Section]
    saved: dict[str, Section] = field(default_factory=dict)
    changed: Mapping[str, Section] = field(default_factory=dict)

    def section(self, name: str) -> Section:
        if name in self.changed:
            return self.changed[name]
        if name not in self.saved:
            self.saved.setdefault(name, self.load(name))
        return self.saved[name]

    def after(self, changes: Iterable[Change]) -> "State":
        """Return the state that follows some changes."""
        sections: dict[str, dict[str, str]] = {}
        for name, key, _, value in changes:
            if name not in sections:
                sections[name] = dict(self.section(name))
            if value is None:
                sections[name].pop(key, None)
            else:
                sections[name][key] = value
        return State(self.load, self.saved, {**self.changed, **sections})

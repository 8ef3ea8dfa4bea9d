"""Parts by name: the package's own, those that a script registers, and those of entry points."""

import pkgutil
from collections.abc import Callable, Mapping
from importlib import metadata
from typing import Any, Generic, TypeVar

from mscgl.base.errors import InputError

Entry = TypeVar("Entry")
Registered = TypeVar("Registered")
REGISTERED: dict[tuple[str, str], Any] = {}
"""By kind and name, what this process's own code has added. It travels to the workers with each job."""


class Registry(Generic[Entry]):
    """`own` gives each name's `module:attribute`, imported on first use. No stored path is ever imported."""

    def __init__(self, kind: str, own: Mapping[str, str]) -> None:
        self.kind, self.own, self._loaded = kind, own, dict[str, Entry]()

    def register(self, name: str) -> Callable[[Registered], Registered]:
        """A decorator. The part is used wherever a setting names it."""
        if (
            name in self.own
            or name == "none"
            or not name.replace("-", "_").isidentifier()
            or name != name.lower()
        ):
            raise InputError(f"a new {self.kind} needs a name of its own, in lower case, not {name!r}")

        def add(entry: Registered) -> Registered:
            REGISTERED[self.kind, name] = entry
            return entry

        return add

    def checked(self, name: str) -> str:
        """The name, if there is such a part."""
        if name not in self.own:
            self[name]
        return name

    def __getitem__(self, name: str) -> Entry:
        if (self.kind, name) in REGISTERED:
            return REGISTERED[self.kind, name]
        if name not in self._loaded:
            self._loaded[name] = (
                pkgutil.resolve_name(self.own[name]) if name in self.own else self._find(name)
            )
        return self._loaded[name]

    def _find(self, name: str) -> Entry:
        points = metadata.entry_points(group=f"mscgl.{self.kind}s")
        if name not in points.names:
            known = [
                *self.own,
                *sorted(points.names),
                *(one for kind, one in REGISTERED if kind == self.kind),
            ]
            raise InputError(
                f"there is no {self.kind} {name!r}: choose from {', '.join(known)}. "
                "If it is a plug-in, install its package or import its script first"
            )
        try:
            return points[name].load()
        except Exception as error:
            raise InputError(
                f"the {self.kind} {name!r}, from {points[name].value}, fails: {error!r}"
            ) from error

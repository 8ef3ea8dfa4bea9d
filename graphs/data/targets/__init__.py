"""What a task predicts."""

from collections.abc import Sequence
from typing import Literal

from mscgl.base.settings import Settings
from mscgl.graphs.data.targets.base import Classes, Target
from mscgl.graphs.data.targets.numbers import Numbers
from mscgl.graphs.data.targets.paths import Paths
from mscgl.graphs.data.targets.tags import Tags

__all__ = ["CLASSES", "Classes", "Numbers", "Paths", "Tags", "Target", "TargetKind"]

_TYPES: dict[str, type[Target]] = {"label": Classes, "tags": Tags, "number": Numbers}


class TargetKind(Settings):
    """What a task's labels are, before their values are known."""

    column: Literal["label", "tags", "number"] = "label"
    """The header that they have in a task folder."""
    levels: str = ""
    """What stands between the levels of a path."""
    unit: str = ""
    """The one that a table's numbers are brought to."""
    shared: str = ""
    """Its name, if it is one of several targets of a table."""

    @property
    def type(self) -> type[Target]:
        return Paths if self.levels and self.column == "label" else _TYPES[self.column]

    def of(self, names: Sequence[str]) -> Target:
        """With those outputs."""
        return Paths(tuple(names), self.levels) if self.type is Paths else self.type(tuple(names))


CLASSES = TargetKind()

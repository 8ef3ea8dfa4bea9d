"""How task folders are read. Light to import, as the configuration needs it before any data does."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from mscgl.base.settings import Settings


def _texts(value: Any) -> Any:
    """YAML reads `-1` as a number, and one item needs no brackets."""
    items = value if isinstance(value, list | tuple) else [value]
    return [str(item) if type(item) in (int, float) else item for item in items]


Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]


class ColumnNames(Settings):
    """What the tables call each column. A table that uses the standard name instead is read too."""

    id: str = "id"
    """The column of node ids."""
    text: str = "text"
    """The column of texts."""
    image: str = "image"
    """The column of picture paths."""
    label: str = "label"
    """The column of labels."""
    tags: str = "tags"
    """The column of tags, which is learned where there is none of labels."""
    number: str = "number"
    """The column of numbers to predict, where there is neither."""
    split: str = "split"
    """The column that says train, val or test."""
    group: str = "group"
    """The column whose equal cells stay in one part of a split."""
    source: str = "source"
    """The column with one end of each edge."""
    target: str = "target"
    """The column with its other end."""
    kind: str = "kind"
    """The column with each edge's kind."""
    weight: str = "weight"
    """The column with each edge's weight. '' reads none."""
    time: str = "time"
    """The column that says when each edge or node came. '' reads none."""
    inputs: Texts = ()
    """Columns of numbers or categories to learn from, such as [price,brand]."""

    @model_validator(mode="after")
    def _no_answer_among_inputs(self) -> Self:
        if {name.strip().casefold() for name in self.inputs} & {self.label.casefold(), "label"}:
            raise ValueError("the column of labels cannot be among the inputs")
        return self

    def optional(self, role: str) -> str:
        """One of the nodes' further columns, or "" where that is only the default and has another use."""
        name, others = getattr(self, role), [*(self.standard | {role: ""}).values(), *self.inputs]
        return "" if name == role and role in map(str.casefold, others) else name

    @property
    def standard(self) -> dict[str, str]:
        """The tables' names for the standard columns."""
        return self.model_dump(exclude={"inputs"})


class DataSettings(Settings):
    """How task folders are read."""

    columns: ColumnNames = ColumnNames()
    directed: bool | None = None
    """Whether links have a direction. Empty: if some pairs are listed both ways, and others not."""
    levels: str = ""
    """What stands between the levels of labels that are paths, such as '>'."""
    unreadable_pictures_as_missing: bool = False
    """Go on without a picture that is absent or cannot be decoded, rather than stop."""
    merge_similar_labels: bool = False
    """Read labels that differ only in letter case, spaces or a closing full stop as one class."""
    numeric_classes: bool = False
    """Read labels as classes even where they look like measurements."""
    no_label: Texts = ()
    """Cells that stand for no label, such as [-1,unknown]."""

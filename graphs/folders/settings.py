"""How task folders are read. Light to import, as the configuration needs it before any data does."""

from mscgl.base.settings import Settings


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
    split: str = "split"
    """The column that says train, val or test."""
    source: str = "source"
    """The column with one end of each edge."""
    target: str = "target"
    """The column with its other end."""


class DataSettings(Settings):
    """How task folders are read."""

    columns: ColumnNames = ColumnNames()
    unreadable_pictures_as_missing: bool = False
    """Go on without a picture that is absent or cannot be decoded, rather than stop."""
    merge_similar_labels: bool = False
    """Read labels that differ only in letter case or spaces as one class."""

"""How a table became a stream, kept so that the next export is treated in the same way."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from mscgl.base.errors import InputError
from mscgl.base.files import write_json
from mscgl.base.settings import Settings
from mscgl.graphs.task import Source

FILE_NAME = "recipe.json"


class Recipe(Settings):
    """Columns go by their names in the user's table."""

    format: Literal[1] = 1
    id: str = "id"
    task: str | None = None
    label: str | None = None
    split: str | None = None
    text: tuple[str, ...] = ()
    image: str | None = None
    download: bool = False
    edge_file: bool = False
    """Whether a file gave edges, in which case the next export needs one too."""
    link_by: tuple[str, ...] = ()
    nearest: bool = False
    neighbours: int = Field(10, ge=1, le=200)
    sources: dict[str, Source] = Field(default_factory=dict)
    """The encoders in whose features the nearest neighbours were found."""
    tasks: tuple[str, ...] = ()
    """The task folders that were written for learning."""

    def save(self, stream: Path) -> None:
        write_json(stream / FILE_NAME, self.model_dump(mode="json"))

    def tasks_beside(self, stream: Path, overwrite: bool) -> tuple[str, ...]:
        """The tasks that this recipe has already written to a stream. Another recipe there is not lost."""
        if not (stream / FILE_NAME).exists():
            return ()
        kept = load_recipe(stream)
        if kept.changed(tasks=(), sources={}) == self.changed(tasks=(), sources={}):
            return kept.tasks
        if not overwrite:
            raise InputError(f"{stream / FILE_NAME}: is from an import with other options; add --overwrite")
        return ()

    def changed(self, **values: Any) -> "Recipe":
        try:
            return Recipe.model_validate(self.model_dump() | values)
        except ValidationError as error:
            raise InputError(_explain(error)) from None


def load_recipe(path: Path) -> Recipe:
    """From the file, or from the stream that holds it."""
    path = path / FILE_NAME if path.is_dir() else path
    try:
        return Recipe.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give a stream that `mscgl import table` wrote") from None
    except ValidationError as error:
        raise InputError(f"{path}: not a recipe: {_explain(error)}") from None


def _explain(error: ValidationError) -> str:
    return "; ".join(
        " ".join([*map(str, found["loc"]), found["msg"].lower()]) for found in error.errors()[:5]
    )

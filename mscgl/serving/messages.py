"""What a request and its answer hold, and their limits."""

import json
from typing import Annotated, Any

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mscgl.base.errors import InputError
from mscgl.graphs.data.pictures import decoded_pixels
from mscgl.graphs.importers.picture_cells import first_picture
from mscgl.graphs.tables.cells import picture_text
from mscgl.runs.answering import Answers
from mscgl.serving import limits


class Question(BaseModel):
    """Rows to answer."""

    model_config = ConfigDict(extra="forbid", strict=True)

    rows: Annotated[list[dict[str, Any]], Field(max_length=limits.ROWS)] = Field(
        description="Each has the columns that the table was imported with. A picture is a `data:` URL.",
        examples=[[{"id": "A1", "title": "Steel frying pan, 28 cm"}]],
    )
    task: str | None = Field(
        None, description="For all rows. By default each row's own, or else the likeliest."
    )
    top: int = Field(
        1, ge=1, le=limits.SUGGESTIONS, description="Adds `prediction_2`, `confidence_2` and so on."
    )
    accept: float | None = Field(None, gt=0, lt=1, description="Adds `accepted`, at this precision.")
    explain: bool = Field(False, description=f"Adds what weighed most, for up to {limits.EXPLAINED} rows.")

    @classmethod
    def read(cls, body: bytes | bytearray) -> "Question":
        """Raises `TooLarge` or `InputError`."""
        try:
            question = cls.model_validate_json(_as_a_table_is_read(body))
        except ValidationError as error:
            faults = error.errors(include_input=False)[:5]
            lines = (f"{'.'.join(map(str, one['loc']))[:80] or 'the body'}: {one['msg']}" for one in faults)
            raise (TooLarge if faults[0]["type"] == "too_long" else InputError)("\n".join(lines)) from None
        if question.explain and len(question.rows) > limits.EXPLAINED:
            raise TooLarge(f"at most {limits.EXPLAINED} rows are explained in one request")
        return question

    def table(self) -> pd.DataFrame:
        """The cells keep their types, so that the id 12 does not become 12.0 beside a row with none."""
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        if len(names) > limits.COLUMNS:
            raise TooLarge(f"the rows have {len(names):,} columns, past the limit of {limits.COLUMNS}")
        cells = (first_picture(picture_text(cell)) for row in self.rows for cell in row.values())
        if (pixels := sum(decoded_pixels(cell) for cell in cells if isinstance(cell, bytes))) > limits.PIXELS:
            raise TooLarge(f"the pictures have {pixels:,} pixels, past the limit of {limits.PIXELS:,}")
        return pd.DataFrame(
            [[row.get(name) for name in names] for row in self.rows], columns=names, dtype=object
        )


def _as_a_table_is_read(body: bytes | bytearray) -> bytes:
    """pydantic's parser refuses a byte-order mark, and half of an emoji, which becomes U+FFFD."""
    try:
        text = json.dumps(json.loads(body), ensure_ascii=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body: Invalid JSON: {error}") from None
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


class TooLarge(InputError):
    """A request past one of the limits."""


class Prediction(BaseModel):
    """One row's answer. `top`, `accept` and `explain` add the columns that they add to `mscgl predict`."""

    model_config = ConfigDict(extra="allow")

    id: str
    task: str
    prediction: str | float | None = Field(
        None, description="Of several targets, each has `NAME:prediction`."
    )
    confidence: float | None = Field(None, description="A number has `low` and `high` instead.")


class Reply(BaseModel):
    """A prediction for each row, in their order."""

    predictions: list[Prediction]
    notes: list[str] | None = Field(None, description="What `mscgl predict` would warn of, if anything.")

    @classmethod
    def of(cls, answers: Answers) -> "Reply":
        rows = zip(answers.table.to_dict("records"), answers.tasks, strict=True)
        return cls(
            predictions=[Prediction(**row | {"task": task}) for row, task in rows],
            notes=answers.notes or None,
        )


class Refusal(BaseModel):
    """Why a request was not answered."""

    detail: str

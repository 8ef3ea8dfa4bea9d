"""What a request and its answer hold, and their limits."""

from typing import Annotated, Any

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mscgl.base.errors import InputError
from mscgl.base.files import MIB
from mscgl.base.problems import quoted
from mscgl.runs.answering import Answers

MOST_BYTES = 16 * MIB
MOST_ROWS = 1000
MOST_COLUMNS = 500
MOST_EXPLAINED = 100
MOST_SUGGESTIONS = 100


class Question(BaseModel):
    """Rows to answer."""

    model_config = ConfigDict(extra="forbid", strict=True)

    rows: Annotated[list[dict[str, Any]], Field(max_length=MOST_ROWS)] = Field(
        description="Each has the columns that the table was imported with. A picture is a `data:` URL.",
        examples=[[{"id": "A1", "title": "Steel frying pan, 28 cm"}]],
    )
    task: str | None = Field(
        None, description="For all rows. By default each row's own, or else the likeliest."
    )
    top: int = Field(
        1, ge=1, le=MOST_SUGGESTIONS, description="Adds `prediction_2`, `confidence_2` and so on."
    )
    accept: float | None = Field(None, gt=0, lt=1, description="Adds `accepted`, at this precision.")
    explain: bool = Field(False, description=f"Adds what weighed most, for up to {MOST_EXPLAINED} rows.")

    @classmethod
    def read(cls, body: bytes | bytearray) -> "Question":
        """Raises `TooLarge` or `InputError`."""
        try:
            question = cls.model_validate_json(body)
        except ValidationError as error:
            faults = error.errors(include_input=False)[:5]
            lines = (f"{'.'.join(map(str, one['loc']))[:80] or 'the body'}: {one['msg']}" for one in faults)
            raise (TooLarge if faults[0]["type"] == "too_long" else InputError)("\n".join(lines)) from None
        if question.explain and len(question.rows) > MOST_EXPLAINED:
            raise TooLarge(f"at most {MOST_EXPLAINED} rows are explained in one request")
        return question

    def table(self) -> pd.DataFrame:
        """The cells keep their types, so that the id 12 does not become 12.0 beside a row with none."""
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        if len(names) > MOST_COLUMNS:
            raise TooLarge(f"the rows have {len(names):,} columns, past the limit of {MOST_COLUMNS}")
        for number, row in enumerate(self.rows):
            for name, cell in row.items():
                if isinstance(cell, dict):
                    raise InputError(f"rows.{number}: {quoted(name)} is an object; give a text or a number")
        return pd.DataFrame(
            [[row.get(name) for name in names] for row in self.rows], columns=names, dtype=object
        )


class TooLarge(InputError):
    """A request past one of the limits."""


class Prediction(BaseModel):
    """One row's answer. `top`, `accept` and `explain` add the columns that they add to `mscgl predict`."""

    model_config = ConfigDict(extra="allow")

    id: str
    task: str
    prediction: str
    confidence: float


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

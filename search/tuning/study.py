"""A study of settings, whose names are their dotted keys. It is kept in Optuna's `study.db`."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
from optuna.trial import TrialState

from mscgl.base.errors import MscglError
from mscgl.base.settings import Settings
from mscgl.search.searchers import as_optuna_trial, searcher_for
from mscgl.search.settings import SearcherSettings
from mscgl.search.space import Space
from mscgl.search.study import Study
from mscgl.search.trial import Point, Report, Trial

STUDY_FILE = "study.db"
_WORDS = {"finished": "complete", "stopped": "stopped early"}
"""As `study.db` and `trials.csv` spell them."""
_STATES = {"finished": TrialState.COMPLETE, "stopped": TrialState.PRUNED}


def values_of(settings: Settings, keys: Iterable[str]) -> Point:
    """The point that the settings stand at."""
    return {key: reduce(getattr, key.split("."), settings) for key in keys}


def outcome(trial: Trial) -> str:
    """Its status in words, with the cause of a failure."""
    return _WORDS.get(trial.status, trial.status) + (f": {trial.cause}" if trial.cause else "")


class Tuning(Study[Trial]):
    """Trial 0 is `first`. Those of its values that are not in the space hold for every trial."""

    def __init__(
        self,
        folder: Path,
        space: Space,
        first: Point,
        objective: Callable[[Point, Any], Iterator[Report]],
        trials: int,
        settings: SearcherSettings,
        seed: int,
        on_trial: Callable[[Trial], None] = lambda trial: None,
    ) -> None:
        searcher, log = searcher_for(space, settings, "tpe", seed), _Database(folder, space)
        super().__init__(
            searcher,
            lambda point: partial(objective, point),
            log,
            trials,
            seed,
            name=settings.method or "tpe",
            first=[first],
            on_trial=lambda trial, _: on_trial(trial),
        )

    def admit(self, point: Point) -> Point:
        return self._first[0] | point

    @property
    def best(self) -> Trial:
        """The complete trial with the highest score, and of equals the first."""
        if complete := [trial for trial in self.ended if trial.status == "finished"]:
            return max(complete, key=lambda trial: (trial.standings[-1], -trial.number))
        lines = [f"trial {trial.number}: {outcome(trial)}" for trial in self.ended]
        raise MscglError("\n".join(["no trial ran to its end:", *lines]))

    def table(self) -> pd.DataFrame:
        """A row for each trial."""
        ends = ((trial, _end(trial)) for trial in sorted(self.ended, key=lambda trial: trial.number))
        return pd.DataFrame(
            {"trial": trial.number, "origin": trial.origin, "status": end["status"], "score": end["score"]}
            | end["details"]
            | trial.point
            for trial, end in ends
        )


class _Database:
    def __init__(self, folder: Path, space: Space) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        storage = optuna.storages.RDBStorage(  # no URL can spell every path, so `creator` opens it
            f"sqlite:///{STUDY_FILE}",
            engine_kwargs={"creator": lambda: sqlite3.connect(folder / STUDY_FILE, check_same_thread=False)},
        )
        self._space = space
        self._study = optuna.create_study(
            storage=storage, study_name="mscgl", direction="maximize", load_if_exists=True
        )

    def trials(self) -> list[Trial]:
        statuses = {word: status for status, word in _WORDS.items()}
        latest: dict[int, Trial] = {}
        for kept in self._study.trials:
            if end := kept.user_attrs.get("end"):
                number, details = kept.user_attrs.get("number", kept.number), dict(end["details"])
                steps = [score for _, score in sorted(kept.intermediate_values.items())]
                latest.pop(number, None)
                latest[number] = Trial(
                    number=number,
                    status=statuses.get(end["status"], end["status"]),
                    origin=kept.user_attrs.get("origin"),
                    point=kept.user_attrs["parameters"],
                    cause=details.pop("cause", None),
                    standings=(*steps, end["score"]) if end["status"] == "complete" else tuple(steps),
                    details=details,
                )
        return list(latest.values())

    def add(self, trial: Trial, product: None) -> Trial:
        end, steps = _end(trial), trial.standings[:-1] if trial.status == "finished" else trial.standings
        kept = as_optuna_trial(
            self._space,
            trial.point,
            state=_STATES.get(trial.status, TrialState.FAIL),
            value=end["score"],
            intermediate_values=dict(enumerate(steps, start=1)),
            user_attrs={
                "number": trial.number,
                "origin": trial.origin,
                "parameters": trial.point,
                "end": end,
            },
        )
        self._study.add_trial(kept)
        return trial


def _end(trial: Trial) -> dict[str, Any]:
    return {
        "status": _WORDS.get(trial.status, trial.status),
        "score": trial.standings[-1] if trial.scored else None,
        "details": trial.details | ({"cause": trial.cause} if trial.cause else {}),
    }

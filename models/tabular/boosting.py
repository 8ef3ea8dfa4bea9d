"""Gradient-boosted trees by LightGBM (Ke et al., 2017), kept as its own text and never as a pickle."""

import re
import zlib
from typing import Any

import lightgbm
import numpy as np

from mscgl.graphs.data.task import Labelled
from mscgl.models.linear.logistic import log_softmax

_FOLDS, _MOST_ROUNDS, _PATIENCE, _FEWEST_ROUNDS = 4, 300, 15, 10
_STEADY = {"verbose": -1, "num_threads": 1, "deterministic": True, "force_col_wise": True, "seed": 0}
_UNNEEDED = re.compile(r"^(tree_sizes|split_gain|leaf_(weight|count)|internal_\w+)=.*\n", re.MULTILINE)
"""Lines about the training, which LightGBM's reader does without."""


class Forest:
    """Gives log-probabilities for the classes that its rows had, in their order, or a column of estimates."""

    def __init__(self, stored: np.ndarray) -> None:
        text = zlib.decompress(stored.tobytes()).decode()
        self._regresses = "\nobjective=regression" in text
        self._booster = lightgbm.Booster(model_str=text) if text else None

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return _logs(self._booster, x, self._regresses) if self._booster else np.zeros((len(x), 1))


def fit(x: np.ndarray, rows: Labelled) -> tuple[np.ndarray, np.ndarray]:
    """What a `Forest` is made from, and what one gives for each row without having seen its group.

    The number of trees is the one with the least loss on those rows. `values` are regressed on.
    """
    classes, labels = np.unique(rows.labels, return_inverse=True)
    if len(classes) == 1:
        return _packed(""), np.zeros((len(x), 1))
    if rows.values is not None:
        classes, labels = classes[:1], rows.values[:, 0]
    parameters, folds = _parameters(len(x), len(classes)), rows.folds(_FOLDS)
    parts = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
    data = lightgbm.Dataset(x, labels, params=parameters, free_raw_data=False)
    rounds, held_out = _FEWEST_ROUNDS, np.full((len(x), len(classes)), -np.log(len(classes)))
    if len(parts) > 1:
        stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
        tried: Any = lightgbm.cv(
            parameters, data, _MOST_ROUNDS, parts, callbacks=[stopping], return_cvbooster=True
        )
        rounds = max(rounds, int(1.2 * tried["cvbooster"].best_iteration))
        for booster, (_, out) in zip(tried["cvbooster"].boosters, parts, strict=True):
            held_out[out] = _logs(booster, x[out], rows.values is not None, rounds)
    text = lightgbm.train(parameters, data, rounds).model_to_string()
    return _packed(_UNNEEDED.sub("", "".join(text.partition("end of trees\n")[:2]))), held_out


def _parameters(rows: int, classes: int) -> dict[str, Any]:
    objective = {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
    objective = {"objective": "regression"} if classes == 1 else objective
    return (
        _STEADY
        | objective
        | {
            "learning_rate": 0.05 if rows * classes < 4000 else 0.1 if rows * classes < 40_000 else 0.2,
            "num_leaves": int(np.clip(rows**0.5 / 3, 6, 48)),
            "min_data_in_leaf": int(np.clip(rows / 40, 2, 20)),
            "min_data_in_bin": 1,
            "max_bin": 127,
            "feature_fraction_bynode": 0.35,
            "bagging_fraction": 0.7 if rows > 40 else 1,
            "bagging_freq": 1,
            "lambda_l2": 5 if rows > 200 else 1,
        }
    )


def _logs(booster: lightgbm.Booster, x: np.ndarray, regresses: bool, rounds: int = -1) -> np.ndarray:
    scores = np.asarray(booster.predict(x, num_iteration=rounds, raw_score=True, num_threads=1))
    if regresses:
        return scores[:, None]
    return log_softmax(np.stack([0 * scores, scores], axis=1) if scores.ndim == 1 else scores)


def _packed(text: str) -> np.ndarray:
    return np.frombuffer(zlib.compress(text.encode()), np.uint8)

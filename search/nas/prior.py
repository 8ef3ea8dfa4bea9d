"""The controller's starting weights, learned from trials on many graphs by `scripts/fit_prior.py`.

A token's first logit is a linear function of the task's statistics.
"""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from mscgl.search.controller import Start

FILE = "prior.json"
CONDITIONS = {"homophily": (0.4, 0.3), "log_labels": (7.0, 1.0), "log_degree": (2.5, 1.0)}
"""The statistics that it reads, each with a usual value and spread."""
_REACH = 1.5
_LARGEST = 2.5
"""Of a logit, either way, so that no choice is ruled out on a new kind of graph."""


def conditions(statistics: Mapping[str, float]) -> np.ndarray:
    """1, then each statistic as a standard score, no further out than the graphs that were tried."""
    scores = [(statistics[name] - usual) / spread for name, (usual, spread) in CONDITIONS.items()]
    return np.append(1, np.clip(scores, -_REACH, _REACH))


def starting_logits(statistics: Mapping[str, float]) -> Start:
    x = conditions(statistics)
    return {
        (name, value): float(np.clip(x @ factors, -_LARGEST, _LARGEST)) for name, value, factors in shipped()
    }


@cache
def shipped() -> list[list[Any]]:
    """For each token its name, its value, and a factor for each of the `conditions`."""
    return json.loads(files("mscgl.search.nas").joinpath(FILE).read_bytes())

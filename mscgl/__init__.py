"""Continual learning on multimodal graphs.

    run = mscgl.learn("stream", out="run")
    run.predict("stream/1-shoes")

Names load when they are first used, so importing this package is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mscgl.checking import check as check
    from mscgl.comparing import compare as compare
    from mscgl.demonstration import demo as demo
    from mscgl.graphs.errors import InputError as InputError
    from mscgl.graphs.errors import MscglError as MscglError
    from mscgl.importing import import_amazon as import_amazon
    from mscgl.importing import import_npz as import_npz
    from mscgl.importing import import_table as import_table
    from mscgl.learning import learn as learn
    from mscgl.reporting import report as report
    from mscgl.run import Run as Run
    from mscgl.run import forget as forget
    from mscgl.run import load as load
    from mscgl.run import predict as predict
    from mscgl.tuning import tune as tune

_HOMES = {
    "checking": ["check"],
    "comparing": ["compare"],
    "demonstration": ["demo"],
    "graphs.errors": ["InputError", "MscglError"],
    "importing": ["import_amazon", "import_npz", "import_table"],
    "learning": ["learn"],
    "reporting": ["report"],
    "run": ["Run", "forget", "load", "predict"],
    "tuning": ["tune"],
}


def __getattr__(name: str) -> Any:
    if name == "multitask":
        return importlib.import_module("mscgl.multitask")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"mscgl.{module}"), name)
    raise AttributeError(f"module 'mscgl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(["multitask", *(name for names in _HOMES.values() for name in names)])

"""The settings of `mscgl multitask`, and their presets."""

from pathlib import Path
from typing import Any

from pydantic import Field

from mscgl.base.configuration import Overrides, resolve
from mscgl.search.resources import ResourceSettings
from mscgl.search.settings import SearcherSettings
from mscgl.trainers.multitask.settings import EnsembleSettings


class MultitaskSettings(EnsembleSettings):
    """A model, and how it is tuned and measured."""

    folds: int = Field(10, ge=2)
    """The folds of `cv`."""
    first_folds: int | None = Field(None, ge=1)
    """Run only this many of the folds, for a quick look. Empty: all of them."""
    trials: int = Field(0, ge=0)
    """Trials before the model is trained. In `cv`, each fold has that many of its own."""
    search: SearcherSettings = SearcherSettings()
    resources: ResourceSettings = ResourceSettings()


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"members": 1, "training.steps": 500},
    "default": {},
    "paper": {
        "members": 1,
        "kernel": 0,
        "inputs": {"structure": False, "scaling": "standard", "pieces": 0},
        "network": {
            "convolution": "graphconv",
            "scorer": "graphconv",
            "width": 128,
            "layers": 2,
            "embed_inputs": False,
            "residual": False,
            "batch_norm": False,
            "context": False,
            "node_layers": 1,
            "pooling": "sag",
            "graph_width": 256,
            "head_widths": (128, 64),
            "dropout": 0.5,
        },
        "loss": {"alpha": 1.5, "every": 1, "smoothing": 0},
        "training": {
            "epochs": 10_000,
            "batch_size": 16,
            "optimizer": "adam",
            "learning_rate": 2.5e-4,
            "weight_decay": 1e-3,
            "schedule": "constant",
            "validation": 0.1,
            "keep": "weighted_loss",
            "patience": 50,
        },
    },
}


def settings_for(
    preset: str = "default", config: str | Path | None = None, overrides: Overrides = ()
) -> MultitaskSettings:
    """The settings that a preset, a YAML file and overrides give together."""
    return resolve(MultitaskSettings, PRESETS, preset, config, overrides)

import numpy as np
import pytest
import torch

from mscgl.runs.settings import run_settings
from mscgl.trainers.baselines.baseline import Setup
from mscgl.trainers.baselines.settings import BASELINES
from tests.streams import make_task, write_stream, write_text_encoder

SMALL = {
    "baselines": {"width": 8, "epochs": 15, "learning_rate": 0.03, "importance_nodes": 12, "gem.nodes": 20},
    "baselines.mas.weight": 0.1,
    "baselines.ewc.weight": 1e3,
    "baselines.encoder": {"epochs": 3, "learning_rate": 0.003},
    "training": {"epochs": 6, "dropout": 0.1},
    "search": {"trials": 2, "finalists": 1, "rungs": [3]},
}


@pytest.fixture(scope="session")
def small():
    """Settings for networks that learn a generated task in a moment."""
    return SMALL


@pytest.fixture(scope="session")
def tasks(tmp_path_factory):
    """Of 3, 2 and 4 classes."""
    folder = tmp_path_factory.mktemp("tasks")
    return [
        make_task(
            folder / name, nodes=96, classes=[f"{name}{k}" for k in range(classes)], signal=3, seed=classes
        )
        for name, classes in (("a", 3), ("b", 2), ("c", 4))
    ]


@pytest.fixture(scope="session")
def worded(tmp_path_factory):
    """A stream of texts, whose second task has two classes more, and the settings with its tiny encoder."""
    folder = tmp_path_factory.mktemp("worded")
    tasks = [{"classes": ["fruit", "tools"]}, {"classes": ["fruit", "tools", "music", "water"]}]
    stream = write_stream(folder / "shop", tasks, raw=["text"], nodes=64, degree=0)
    return stream, SMALL | {"encoders.text": str(write_text_encoder(folder / "bert"))}


@pytest.fixture
def build():
    """A seeded baseline, by name, with any further settings."""

    def built(name, further=()):
        settings = run_settings(settings=SMALL | {"training.refit": False} | dict(further))
        torch.manual_seed(0)
        groups = settings.baselines, settings.training, settings.scale
        return BASELINES[name](Setup(*groups, True, False, (), np.random.default_rng(0), torch.device("cpu")))

    return built

"""The whole model: wild values, calibration, and files of the first release."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from mscgl import multitask
from mscgl.multitask.settings import settings_for
from mscgl.trainers.multitask import saving
from mscgl.trainers.multitask.model import fit_power, sharpened, train
from tests.multitask.proteins import LEARNS, make_dataset, make_parts, write_tu

RELEASED = Path(__file__).parent / "released"


def trained(graphs, overrides):
    epochs = train(graphs, {"node": 2, "graph": 2}, settings_for(overrides=overrides), torch.device("cpu"))
    try:
        while True:
            next(epochs)
    except StopIteration as end:
        return end.value


@pytest.mark.parametrize("inputs", [{}, {"inputs.scaling": "standard", "inputs.pieces": 0}], ids=str)
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_neither_one_wild_row_nor_an_offset_spoils_the_rest(inputs, offset):
    def graphs(seed):
        attributes = make_parts(seed=seed)["attributes"] + offset
        attributes[0] = 999_999
        return make_dataset(seed=seed, attributes=attributes).graphs

    new = graphs(1)
    for head, probabilities in trained(graphs(0), LEARNS | inputs).probabilities(new).items():
        assert (probabilities.argmax(axis=1) == new.labels(head)).mean() > 0.94


def test_the_power_undoes_a_known_overconfidence_and_needs_evidence():
    random = np.random.default_rng(0)
    true = random.dirichlet([1, 1, 1], 4000)
    labels = (random.random((4000, 1)) > true.cumsum(axis=1)).sum(axis=1)
    assert fit_power(sharpened(true, 2), labels) == pytest.approx(0.5, abs=0.03)
    assert fit_power(true[:0], labels[:0]) == pytest.approx(1, abs=1e-3)
    few = np.tile([0.8, 0.2], (5, 1))
    assert 0.8 < sharpened(few, fit_power(few, np.zeros(5, int)))[0, 0] < 0.95


def test_a_model_that_learned_noise_by_heart_is_unsure_of_new_graphs(tmp_path):
    labels = np.random.default_rng(7).choice(["a", "b"], 80)
    overrides = LEARNS | {"training.validation": 0.5, "training.epochs": 40, "kernel": 0.1}
    model, new = trained(make_dataset(80, graph_labels=labels).graphs, overrides), make_dataset(seed=1).graphs
    description = saving.Description(
        settings=settings_for(overrides=overrides),
        attribute_names=("x0", "x1", "x2"),
        classes={"node": ("-1", "1"), "graph": ("a", "b")},
    )
    (tmp_path / "model").write_bytes(saving.to_bytes(model, description))
    after = saving.load(tmp_path / "model").model.probabilities(new)["graph"]
    before = replace(model, powers={}).probabilities(new)["graph"]
    assert before.max(axis=1).mean() > 0.75 and after.max(axis=1).mean() < 0.65
    np.testing.assert_array_equal(before.argmax(axis=1), after.argmax(axis=1))


def test_a_released_model_predicts_as_it_did(tmp_path):
    predictions = multitask.predict(RELEASED, write_tu(tmp_path, 12, seed=5))
    for name in ("nodes", "graphs"):
        then = pd.read_csv(RELEASED / f"{name}.csv", dtype={"prediction": str})
        pd.testing.assert_frame_equal(getattr(predictions, name), then, check_dtype=False, atol=2e-4)

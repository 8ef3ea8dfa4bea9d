import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mscgl.trainers.metrics import average_forgetting, average_performance, measure
from mscgl.trainers.scoring import blend, decision_offsets, score


def calibrated(nodes=4000, classes=3, seed=0, bias=0.0):
    generator = torch.Generator().manual_seed(seed)
    logits = 1.5 * torch.randn(nodes, classes, generator=generator)
    logits[:, 0] += bias
    return logits, torch.multinomial(logits.softmax(dim=1), 1, generator=generator)[:, 0]


@given(st.floats(0.2, 30))
def test_blend_undoes_overconfidence(factor):
    logits, labels = calibrated()
    assert blend((logits * factor)[None], labels).item() * factor == pytest.approx(1, abs=0.08)


def test_blend_ignores_a_model_that_knows_nothing_and_never_inverts_one():
    logits, labels = calibrated()
    good, noise, wrong = blend(
        torch.stack([logits, calibrated(seed=1)[0], -logits - logits.roll(1, 0)]), labels
    )
    assert good == pytest.approx(1, abs=0.1)
    assert 0 <= noise < 0.05
    assert 0 <= wrong < 0.05


def test_blend_stays_modest_on_a_few_nodes_that_are_all_right():
    assert 1 < blend(torch.eye(2)[None], torch.arange(2)).item() < 3


def test_outputs_that_are_not_finite_are_divergence():
    with pytest.raises(FloatingPointError):
        score(torch.tensor([[0.0, float("nan")]]), torch.tensor([0]))


def test_offsets_favour_the_rare_class_only_when_one_dominates():
    logits, labels = calibrated(classes=2, bias=6)
    assert decision_offsets(logits, labels, torch.tensor([60, 40])).tolist() == [0, 0]
    common, rare = decision_offsets(logits, labels, labels.bincount())
    assert rare > common == 0


def test_measure_counts_a_label_that_training_never_saw_as_wrong():
    result = measure(["a", "b"], np.array([0, 0, 1, 1]), np.array([1, 1, 0.5, 0.5]), ["a", "a", "b", "new"])
    assert result.classes == ("a", "b", "new")
    assert result.confusion == ((2, 0, 0), (0, 1, 0), (0, 1, 0))
    assert (result.accuracy, result.calibration_error) == (75, 0)
    assert result.balanced_accuracy == pytest.approx(200 / 3)


@pytest.mark.parametrize(
    ("matrix", "ap", "af"),
    [
        ([[90]], 90, None),
        ([[90], [80, 70], [60, 72, 48]], 60, -14),
        ([[90], [None, 70]], 80, None),
        ([[90], [86, 70], [None, None, 60]], 72, -4),
        ([[None], [None, None]], None, None),
    ],
)
def test_ap_and_af_use_the_latest_measurements(matrix, ap, af):
    assert (average_performance(matrix), average_forgetting(matrix)) == (ap, af)

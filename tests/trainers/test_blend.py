import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscgl.graphs.data.context import Needs
from mscgl.graphs.data.targets import Classes
from mscgl.graphs.data.task import Labelled
from mscgl.models.linear.logistic import centred_logits, log_softmax, weigh
from mscgl.trainers.gnn.judging import Judge
from mscgl.trainers.metrics import average_forgetting, average_performance, measure
from mscgl.trainers.stacking.blend import Blend
from mscgl.trainers.stacking.out_of_fold import OutOfFold


def calibrated(nodes=4000, classes=3, seed=0, bias=0.0, spread=1.5):
    random = np.random.default_rng(seed)
    logits = spread * random.normal(size=(nodes, classes)).astype(np.float32)
    logits[:, 0] += bias
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def out_of_fold(labels, has=None, **members):
    has = np.zeros(len(labels), np.int8) if has is None else has
    needs = {name: (Needs.LINKS if name == "links" else Needs.ROW, one) for name, one in members.items()}
    return OutOfFold.of(
        Labelled(np.arange(len(labels)), labels), has, Classes(("",) * (labels.max() + 1)), needs
    )


@given(st.floats(0.01, 300))
def test_it_undoes_overconfidence(factor):
    logits, labels = calibrated()
    assert weigh(centred_logits(logits * factor), labels)[0].item() * factor == pytest.approx(1, abs=0.08)


def test_it_ignores_a_member_that_knows_nothing_and_never_inverts_one():
    logits, labels = calibrated()
    others = calibrated(seed=1)[0], -logits - np.roll(logits, 1, 0), 0 * logits
    good, *rest = weigh(centred_logits(np.stack([logits, *others])), labels)[0]
    assert good == pytest.approx(1, abs=0.1)
    assert all(0 <= weight < 0.05 for weight in rest)


def test_it_stays_modest_on_a_few_rows_that_are_all_right():
    assert 1 < weigh(centred_logits(np.eye(2)), np.arange(2))[0].item() < 4


def test_outputs_that_are_not_finite_are_divergence():
    with pytest.raises(FloatingPointError):
        Judge("loss")(np.array([[0.0, np.nan]]), np.array([0]))


def test_offsets_favour_the_rare_class_only_when_one_dominates():
    logits, labels = calibrated(classes=2)
    assert out_of_fold(labels, one=logits).blend().offsets.tolist() == [0, 0]
    logits, labels = calibrated(classes=2, bias=6)
    common, rare = out_of_fold(labels, one=logits).blend().offsets
    assert rare > common == 0


def test_a_row_with_no_link_gets_the_blend_of_a_task_with_none():
    logits, labels = calibrated()
    own, has = logits + calibrated(seed=1)[0], (np.arange(len(labels)) % 4 > 0).astype(np.int8)
    both = out_of_fold(labels, has, own=own, links=logits).joined("network", Needs.LINKS, logits).blend()
    assert both.weights["own"][Needs.ROW] == pytest.approx(out_of_fold(labels, own=own).weights["own"][0])
    assert both.weights["links"][Needs.ROW] == both.weights["network"][Needs.ROW] == 0
    assert both.weights["own"][Needs.LINKS] < 0.05


def test_a_member_that_has_not_met_a_class_leaves_its_probability_alone():
    fresh, stale = centred_logits(calibrated(50, 4)[0]), centred_logits(9 * calibrated(50, 3, seed=1)[0])
    weights = {"fresh": np.full((3, 1), 0.01), "stale": np.ones((3, 1))}
    blend = Blend(weights, np.zeros(4), np.empty(0), np.empty(0), {"fresh": np.ones((3, 1))}, 3)
    together = log_softmax(blend.logits({"stale": stale, "fresh": fresh}, np.zeros(50, int)))
    np.testing.assert_allclose(together[:, 3], log_softmax(fresh[0])[:, 3], atol=1e-4)
    assert (together[:, :3].argmax(axis=1) == (0.01 * fresh[0, :, :3] + stale[0]).argmax(axis=1)).all()


def test_weighing_again_comes_near_to_weighing_at_once():
    logits, labels = calibrated()
    members = {"a": logits + calibrated(seed=1)[0], "b": logits + 2 * calibrated(seed=2)[0]}
    first = out_of_fold(labels[:400], **{name: one[:400] for name, one in members.items()}).blend()
    rest = {name: centred_logits(one[400:]) for name, one in members.items()}
    again, whole = (
        first.weighed_again(rest, labels[400:], np.zeros(3600, int)),
        out_of_fold(labels, **members),
    )
    for name in members:
        assert again.weights[name][0] == pytest.approx(whole.weights[name][0], abs=0.005)


def test_accepted_rows_have_the_precision_and_a_few_rows_prove_nothing():
    reached = []
    for seed in range(10):
        logits, labels = calibrated(5000, 5, seed, spread=4)
        blend = out_of_fold(labels[:1000], one=logits[:1000]).blend()
        chances = np.exp(log_softmax(blend.logits({"one": centred_logits(logits)}, np.zeros(5000, int))))[
            1000:
        ]
        taken = chances.max(axis=1) >= blend.record.thresholds(0.95, Needs.ROW, 5)[chances.argmax(axis=1)]
        reached.append((chances.argmax(axis=1) == labels[1000:])[taken].mean())
    assert 0.95 <= np.mean(reached) < 0.965
    few = out_of_fold(np.arange(10) % 2, one=np.eye(2)[np.arange(10) % 2]).blend().record
    assert few.thresholds(0.95, 0, 2).min() == np.inf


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

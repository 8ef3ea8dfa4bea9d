"""Choosing an ensemble, and what a network is worth to it."""

import numpy as np
import pytest

from mscgl.graphs.data.task import Labelled
from mscgl.models.linear.logistic import centred_logits
from mscgl.search.nas.ensemble import RunningEnsemble
from mscgl.trainers.stacking.selection import Selection


def networks(signals, rows=600, seed=0):
    """Each sees the label through noise of its own."""
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=rows)
    logits = [signal * (signal * np.eye(3)[labels] + random.normal(size=(rows, 3))) for signal in signals]
    return Labelled(np.arange(rows), labels), centred_logits(np.array(logits))


@pytest.mark.parametrize("rows", [600, 2000])
def test_networks_that_differ_are_chosen_and_one_that_repeats_the_others_is_not(rows):
    held, (others, *logits) = networks([1.2, 1, 1, 1], rows)
    selection = Selection(held, others)
    shares, ensemble = selection.chosen(np.array([others, *logits]), 4)
    assert shares[0] < 0.1 < shares[1:].min() and selection.loss(ensemble) < 0.8 * selection.loss(logits[0])


def test_the_budget_holds():
    held, logits = networks([1, 1, 1, 2])
    shares, _ = Selection(held, 0 * logits[0]).chosen(logits, 4, [10, 10, 10, 100], 25)
    assert np.count_nonzero(shares) == 2 and not shares[3]


def test_the_best_of_many_useless_networks_does_not_flatter_itself():
    held, _ = networks([1], rows=80)
    noise = centred_logits(np.random.default_rng(1).normal(size=(200, 80, 3)))
    shares, held_out = Selection(held, 0 * noise[0]).chosen(noise, 8)
    flattered, fair = (
        np.mean(one.argmax(axis=1) == held.labels) for one in (np.tensordot(shares, noise, 1), held_out)
    )
    assert fair < 0.45 < 0.55 < flattered


def test_a_weaker_network_that_differs_is_worth_more_than_a_copy():
    held, (first, second) = networks([1.2, 1])
    ensemble = RunningEnsemble(held, 0 * first, 4)
    for number, logits in enumerate([first, first, second]):
        ensemble.add(number, logits)
    worth = ensemble.worth
    assert worth[2] > 0 > worth[1]

"""A trained model: its input scaling, its networks, its kernel read-out and its calibration."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy.special import softmax

from mscgl.graphs.collections.collection import UNLABELLED, Collection
from mscgl.graphs.collections.folds import deal
from mscgl.graphs.data.targets.numbers import COVERAGE
from mscgl.models.linear.logistic import centred_logits, weigh
from mscgl.models.multitask.inputs import InputScaling, columns
from mscgl.models.multitask.kernel import KernelReadOut
from mscgl.models.multitask.network import MultitaskNetwork
from mscgl.models.multitask.scale import NumberScale
from mscgl.trainers.multitask.loop import Epoch, Trainer
from mscgl.trainers.multitask.settings import EnsembleSettings
from mscgl.trainers.multitask.step import GraphBatch, chunks

_FLOOR, _LEAST_POWER, _PULL = 1e-9, 0.05, 2.0
_UNTRIED = 1.645
"""Half an interval, where no graph was held out: that of standard scores about their mean."""
Probabilities = dict[str, np.ndarray]
"""[nodes or graphs, classes] for each head."""


@dataclass(frozen=True)
class MultitaskModel:
    """Labels graphs that have the attributes it was trained on."""

    settings: EnsembleSettings
    scaling: InputScaling
    networks: list[MultitaskNetwork]
    kernel: KernelReadOut | None
    powers: Mapping[str, float]
    """What calibrates each head. One that is not here is left as it is."""
    scales: Mapping[str, NumberScale] = field(default_factory=dict)
    """Of the heads that predict numbers. Their `powers` are half the width of an interval, on that scale."""
    share: float | None = None
    """The kernel's, where that is a number's and so is fitted."""

    def probabilities(self, graphs: Collection) -> Probabilities:
        """For a number, the columns are its estimate and the ends of its interval."""
        joined = _joined([self._probabilities(graphs.take(chunk)) for chunk in chunks(graphs)])
        return {
            head: self.scales[head].numbers(values + np.array([0, -1, 1]) * self.powers[head])
            if head in self.scales
            else sharpened(values, self.powers.get(head, 1))
            for head, values in joined.items()
        }

    def _probabilities(self, graphs: Collection) -> Probabilities:
        values = columns(graphs, self.settings.inputs)
        inputs = replace(graphs, attributes=self.scaling.apply(values, self.settings.inputs))
        mean = _mean_of(self.networks, inputs)
        if self.kernel is not None:
            second = self.kernel.probabilities(_without_ramps(inputs, values))
            share = self.settings.kernel * self.kernel.coverage if self.share is None else self.share
            mean["graph"] += share * (second - mean["graph"])
        return mean


def train(
    graphs: Collection, classes: Mapping[str, int], settings: EnsembleSettings, device: torch.device
) -> Generator[Epoch, None, MultitaskModel]:
    """Yields each epoch of each member, with `member` counted from 1 and its `progress` from 0 to 1."""
    values = columns(graphs, settings.inputs)
    scaling = InputScaling.fit(values, settings.inputs)
    scales = {head: NumberScale.fit(one) for head, one in graphs.numbers.items() if head in classes}
    inputs = standardised(replace(graphs, attributes=scaling.apply(values, settings.inputs)), scales)
    networks, unseen, answers = [], [], []
    for member in range(settings.members):
        held = held_out(graphs, settings, member)
        training, validation = inputs.take(np.flatnonzero(~held)), inputs.take(np.flatnonzero(held))
        trainer = Trainer(training, validation, classes, settings, settings.seed * 1000 + member, device)
        most = settings.training.epochs_for(len(training)) + settings.training.finetune_epochs
        for epoch in trainer.run():
            progress = (member + epoch["epoch"] / most) / settings.members
            yield {"member": member + 1, **epoch, "progress": progress}
        networks.append(trainer.network)
        unseen += np.flatnonzero(held).tolist()
        answers += [_mean_of([trainer.network], validation.take(chunk)) for chunk in chunks(validation)]

    # Each answer comes from the network that held the graph out, and from the kernel fitted without it.
    kernel, powers, held_answers, fitted = None, dict.fromkeys(scales, _UNTRIED), _joined(answers), None
    if settings.kernel and "graph" in classes and graphs.graph_labels.max() != UNLABELLED:
        plain, attributes = _without_ramps(inputs, values), graphs.attributes.shape[1]
        kernel, left_out = KernelReadOut.fit(plain, attributes, classes["graph"], settings.seed)
        if unseen:
            share = settings.kernel * kernel.coverage
            if "graph" in scales:
                share = fitted = _best_share(
                    held_answers["graph"], left_out[unseen], inputs.numbers["graph"][unseen]
                )
            held_answers["graph"] += share * (left_out[unseen] - held_answers["graph"])
    for head, probabilities in held_answers.items():
        labels = graphs.take(np.array(unseen)).labels(head)
        known = (labels != UNLABELLED) & np.isfinite(probabilities[:, 0])
        if head not in scales:
            powers[head] = fit_power(probabilities[known], labels[known])
        elif known.any():
            errors = (probabilities[:, 0] - inputs.take(np.array(unseen)).numbers[head])[known]
            powers[head] = float(np.quantile(np.abs(errors), min(1, COVERAGE * (1 + 1 / len(errors)))))
    return MultitaskModel(settings, scaling, networks, kernel, powers, scales, fitted)


def standardised(graphs: Collection, scales: Mapping[str, NumberScale]) -> Collection:
    return replace(
        graphs, numbers={head: scale.scores(graphs.numbers[head]) for head, scale in scales.items()}
    )


def _best_share(first: np.ndarray, second: np.ndarray, numbers: np.ndarray) -> float:
    """Of the second estimates, by least squares."""
    gaps, errors = np.nan_to_num([(second - first)[:, 0] + 0 * numbers, numbers - first[:, 0]])
    return float(np.clip(gaps @ errors / max(gaps @ gaps, 1e-12), 0, 1))


def held_out(graphs: Collection, settings: EnsembleSettings, member: int) -> np.ndarray:
    """Which graphs a member validates on. Too few graphs to give up that share are all trained on."""
    share = settings.training.validation
    if share * len(graphs) < 1:
        return np.zeros(len(graphs), dtype=bool)
    parts = round(1 / share)
    return deal(graphs, parts, settings.seed) == member % parts


def sharpened(probabilities: np.ndarray, power: float) -> np.ndarray:
    """Each row raised to a power, the inverse of the temperature, and made to total 1 again."""
    return softmax(power * np.log(probabilities.clip(_FLOOR), dtype=np.float64), axis=1)


def fit_power(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The likeliest for held-out rows. It is drawn to 1, so a dozen right answers do not mean certainty."""
    logits = centred_logits(np.log(probabilities.clip(_FLOOR)))
    return max(_LEAST_POWER, float(weigh(logits, labels, (np.ones(1), np.full((1, 1), _PULL)))[0][0]))


@torch.no_grad()
def _mean_of(networks: Sequence[MultitaskNetwork], inputs: Collection) -> Probabilities:
    batch = GraphBatch.of(inputs, networks[0].last_shared_weight.device)
    logits = [network(batch.x, batch.links) for network in networks]
    return {
        head: (one.softmax(dim=2) if one.shape[2] > 1 else one).mean(dim=0).cpu().numpy()
        for head, one in ((head, torch.stack([each[head] for each in logits])) for head in logits[0])
    }


def _joined(parts: Sequence[Probabilities]) -> Probabilities:
    return {head: np.concatenate([part[head] for part in parts]) for head in (parts[0] if parts else ())}


def _without_ramps(inputs: Collection, values: np.ndarray) -> Collection:
    return replace(inputs, attributes=inputs.attributes[:, : values.shape[1]])

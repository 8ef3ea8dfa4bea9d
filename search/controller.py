"""The LSTM controller (Zoph and Le, 2017; Gao et al., 2020), set to learn in tens of trials.

It climbs Σ (reward − baseline) · log π(point) + β · entropy. Five things make it quick: it starts from
weights that were learned on other graphs; each step replays the latest trials, whose mean reward is the
moving baseline; names that end alike, such as every cell's `activation`, share their tokens; it first learns
from the run's earlier studies, the more the likelier they are; and half of the later proposals only vary a
good trial.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mscgl.search.ranking import Reward
from mscgl.search.settings import ControllerSettings
from mscgl.search.space import Space, inside, place_of, value_at
from mscgl.search.trial import Point

_UNITS = 100
_BINS = 5
"""The tokens of a range of numbers."""
_RECURRENT_RATE = 0.02
"""The LSTM's learning rate over that of the tokens' biases: each logit sums a hundred of its outputs."""
_DRAWS = 32
_PRIOR_STEPS = 8
_FRESH, _VARYING, _GOOD_SHARE = 4, 0.5, 0.25
"""So many proposals are drawn whole. Of the later ones, that share vary a trial in that best share."""
Start = Mapping[tuple[str, Any], float]
"""The first logit of each token, by the last part of its name and its value."""


class PriorStudy(NamedTuple):
    """An earlier study's rewards, and how like this one it was, from 0 to 1."""

    likeness: float
    rewards: Sequence[Reward]


class _Policy(nn.Module):
    def __init__(self, space: Space, start: Start) -> None:
        super().__init__()
        vocabulary: dict[tuple[str, Any], int] = {}
        self.options = {
            name: torch.tensor(
                [
                    vocabulary.setdefault((name.rpartition(".")[2], option), len(vocabulary))
                    for option in getattr(each, "choices", range(_BINS))
                ]
            )
            for name, each in space.items()
        }
        self.embedding = nn.Embedding(len(vocabulary), _UNITS)
        self.lstm = nn.LSTMCell(_UNITS, _UNITS)
        self.heads = nn.Parameter(torch.zeros(len(vocabulary), _UNITS))
        self.bias = nn.Parameter(torch.tensor([start.get(token, 0.0) for token in vocabulary]))

    def forward(self, batch: int, choose: Callable[[str, Tensor], Tensor]) -> None:
        """For each name in turn, `choose` gets log-probabilities [batch, options] and picks an option."""
        previous, state = torch.zeros(batch, _UNITS), None
        for name, tokens in self.options.items():
            state = self.lstm(previous, state)
            logits = nn.functional.linear(state[0], self.heads[tokens], self.bias[tokens])
            previous = self.embedding(tokens[choose(name, logits.log_softmax(dim=1))])


class Controller:
    """A searcher that learns by REINFORCE."""

    def __init__(
        self,
        space: Space,
        settings: ControllerSettings,
        seed: int,
        prior: Sequence[PriorStudy] = (),
        start: Start | None = None,
    ) -> None:
        self.space, self._settings, self._prior = space, settings, list(prior)
        self._good: list[Point] = []
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self._policy = _Policy(space, start or {})

    @cached_property
    def _optimiser(self) -> torch.optim.Optimizer:
        policy, rate = self._policy, self._settings.learning_rate
        slow = [weight for weight in policy.parameters() if weight is not policy.bias]
        groups: list[dict[str, Any]] = [
            {"params": [policy.bias]},
            {"params": slow, "lr": _RECURRENT_RATE * rate},
        ]
        return torch.optim.Adam(groups, rate, betas=(0.5, 0.99))

    def ask(self, random: np.random.Generator) -> Iterator[Point]:
        """The first draw is the policy's own. Later ones stray from it more and more, to find a new one."""
        self._learn_prior()
        straying, values = torch.linspace(0, 1, _DRAWS).square()[:, None], {}
        good = (
            self._good[random.integers(len(self._good))] if self._good and random.random() < _VARYING else {}
        )
        best = {name: value for name, value in good.items() if not self.space[name].single()}
        drawn = min(1, (self._settings.changes or len(best)) / max(1, len(best)))

        def draw(name: str, log_chances: Tensor) -> Tensor:
            options, chances = log_chances.shape[1], log_chances.exp()
            if name in best:
                chances *= drawn
                chances[:, self._token(name, best[name], options)] += 1 - drawn
            chances = (1 - straying) * chances + straying / options
            chosen = (chances.log() + torch.from_numpy(random.gumbel(size=chances.shape))).argmax(dim=1)
            places = (chosen.numpy() + random.random(_DRAWS)) / options
            values[name] = [value_at(self.space[name], place) for place in places.tolist()]
            return chosen

        while True:
            with torch.no_grad():
                self._policy(_DRAWS, draw)
            yield from ({name: values[name][row] for name in values} for row in range(_DRAWS))

    def tell(self, rewards: Sequence[Reward]) -> dict[str, float]:
        self._learn_prior()
        recent, due = rewards[-self._settings.window :], len(rewards) % self._settings.every == 0
        if len(rewards) >= _FRESH:
            ranked = sorted(rewards, key=lambda reward: -reward.value)
            self._good = [
                inside(self.space, one.point) for one in ranked[: math.ceil(_GOOD_SHARE * len(ranked))]
            ]
        baseline = float(np.mean([reward.value for reward in recent]))
        entropy = self._step(recent, learn=due and len(recent) > 1)
        return {"reward": recent[-1].value, "baseline": baseline, "entropy": entropy}

    def _token(self, name: str, value: Any, options: int) -> int:
        return min(int((place_of(self.space[name], value) or 0) * options), options - 1)

    def _learn_prior(self) -> None:
        while self._prior:
            likeness, rewards = self._prior.pop(0)
            for _ in range(round(likeness * min(_PRIOR_STEPS, len(rewards) - 1))):
                self._step(rewards, learn=True)

    def _step(self, rewards: Sequence[Reward], learn: bool) -> float:
        """Gives the entropy. A value that a point lacks, or that the space lacks, teaches nothing."""
        points = [inside(self.space, reward.point) for reward in rewards]
        values = torch.tensor([reward.value for reward in rewards], dtype=torch.float32)
        log_chance, entropy = [], []

        def follow(name: str, log_chances: Tensor) -> Tensor:
            options = log_chances.shape[1]
            chosen = torch.tensor(
                [self._token(name, one[name], options) if name in one else 0 for one in points]
            )
            given = torch.tensor([name in point for point in points])
            log_chance.append(log_chances.gather(1, chosen[:, None])[:, 0] * given)
            entropy.append(-(log_chances.exp() * log_chances).sum(dim=1).mean())
            return chosen

        self._policy(len(points), follow)
        undecided = torch.stack(entropy).sum()
        if learn:
            self._optimiser.zero_grad()
            gain = ((values - values.mean()) * torch.stack(log_chance).sum(dim=0)).mean()
            (-gain - self._settings.entropy * undecided).backward()
            self._optimiser.step()
        return undecided.item()

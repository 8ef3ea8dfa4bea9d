"""The LSTM controller (Zoph and Le, 2017; Gao et al., 2020), set to learn in tens of trials.

It climbs Σ (reward − baseline) · log π(architecture) + β · entropy. Two things make it quick: each step
replays the latest trials, whose mean reward is the moving baseline, and every cell's tokens come from the
same heads, so what one cell teaches counts for all.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mscgl.models.architecture import Architecture
from mscgl.search.searchers import Reward
from mscgl.search.settings import ControllerSettings
from mscgl.search.space import FIELDS, SearchSpace
from mscgl.trainers.store.weights import Arrays

_UNITS = 100
_OPTIONS = max(map(len, FIELDS.values()))
_RECURRENT_RATE = 0.02
"""The LSTM's learning rate over that of the heads' biases: each logit sums a hundred of its outputs."""
_EXCLUDED = -1e4
_DRAWS = 32


class _Policy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(FIELDS) * _OPTIONS + 1, _UNITS)
        self.lstm = nn.LSTMCell(_UNITS, _UNITS)
        self.heads = nn.Parameter(torch.zeros(len(FIELDS), _OPTIONS, _UNITS))
        self.bias = nn.Parameter(torch.zeros(len(FIELDS), _OPTIONS))

    def forward(
        self, allowed: Tensor, batch: int, choose: Callable[[int, Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Tokens [batch, steps], and the log-probabilities [batch, steps, options] that `choose` saw."""
        previous, state, tokens, log_chances = torch.zeros(batch, dtype=torch.int64), None, [], []
        for step, options in enumerate(allowed):
            field = step % len(FIELDS)
            state = self.lstm(self.embedding(previous), state)
            logits = nn.functional.linear(state[0], self.heads[field], self.bias[field])
            log_chances.append(logits.masked_fill(~options, _EXCLUDED).log_softmax(dim=1))
            tokens.append(choose(step, log_chances[-1]))
            previous = 1 + field * _OPTIONS + tokens[-1]
        return torch.stack(tokens, dim=1), torch.stack(log_chances, dim=1)


class Controller:
    """A searcher that starts uniform and learns by REINFORCE."""

    def __init__(self, settings: ControllerSettings, seed: int) -> None:
        self._settings = settings
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self._policy = policy = _Policy()
        slow = [weight for weight in policy.parameters() if weight is not policy.bias]
        self._optimiser = torch.optim.Adam([policy.bias], settings.learning_rate, betas=(0.5, 0.99))
        self._optimiser.add_param_group({"params": slow, "lr": _RECURRENT_RATE * settings.learning_rate})

    def ask(self, space: SearchSpace, random: np.random.Generator) -> Iterator[Architecture]:
        """The first draw is the policy's own. Later ones stray from it more and more, to find a new one."""
        allowed = _mask(space)
        straying = torch.linspace(0, 1, _DRAWS).square()[:, None]

        def draw(step: int, log_chances: Tensor) -> Tensor:
            chances = torch.lerp(log_chances.exp(), allowed[step] / allowed[step].sum(), straying)
            return (chances.log() + torch.from_numpy(random.gumbel(size=chances.shape))).argmax(dim=1)

        while True:
            with torch.no_grad():
                tokens, _ = self._policy(allowed, _DRAWS, draw)
            yield from map(space.decode, tokens.tolist())

    def tell(self, space: SearchSpace, rewards: Sequence[Reward]) -> dict[str, float]:
        settings, allowed, recent = self._settings, _mask(space), rewards[-self._settings.window :]
        tokens = torch.tensor([space.encode(reward.architecture) for reward in recent])
        values = torch.tensor([reward.value for reward in recent], dtype=torch.float32)
        _, log_chances = self._policy(allowed, len(tokens), lambda step, _: tokens[:, step])
        entropy = -(log_chances.exp() * log_chances).sum(dim=(1, 2)).mean()
        if len(recent) > 1 and len(rewards) % settings.every == 0:
            # A canonical token may stand for one that the space allows, and be excluded itself.
            counted = allowed[torch.arange(len(allowed)), tokens]
            log_chance = (log_chances.gather(2, tokens[..., None])[..., 0] * counted).sum(dim=1)
            self._optimiser.zero_grad()
            (-((values - values.mean()) * log_chance).mean() - settings.entropy * entropy).backward()
            self._optimiser.step()
        return {"reward": recent[-1].value, "baseline": values.mean().item(), "entropy": entropy.item()}

    def state(self) -> Arrays:
        tensors = {f"policy.{name}": value for name, value in self._policy.state_dict().items()}
        for index, moments in self._optimiser.state_dict()["state"].items():
            tensors |= {f"adam.{index}.{name}": value for name, value in moments.items()}
        return {name: value.numpy().copy() for name, value in tensors.items()}

    def restore(self, state: Arrays) -> None:
        self._policy.load_state_dict(
            {name: torch.tensor(state[f"policy.{name}"]) for name in self._policy.state_dict()}
        )
        moments: dict[int, dict[str, Tensor]] = {}
        for key in state:
            if key.startswith("adam."):
                _, index, name = key.split(".")
                moments.setdefault(int(index), {})[name] = torch.tensor(state[key])
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})


def _mask(space: SearchSpace) -> Tensor:
    return torch.tensor([[option in options for option in range(_OPTIONS)] for options in space.allowed])

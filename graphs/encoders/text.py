"""A text's features: a prompt, a transformer, pooling over the tokens, and any layers after that."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import torch
from safetensors.torch import load_file
from torch.nn import functional

from mscgl.graphs.data.task import Source
from mscgl.graphs.encoders.bert import Bert, is_plain_bert
from mscgl.graphs.encoders.files import NORMALIZE
from mscgl.graphs.encoders.sources import OWN_POOLING

Step = Callable[[torch.Tensor], torch.Tensor]

_CHARACTERS_PER_TOKEN = 64
"""More than any text has, so cutting there only saves the tokenizer's time."""


def _later_weigh_more(states: torch.Tensor) -> torch.Tensor:
    weights = torch.arange(1, states.shape[1] + 1, device=states.device)
    return (states * weights[:, None]).sum(1) / weights.sum()


_POOLINGS: dict[str, Step] = {
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.amax(1),
    "mean": lambda states: states.sum(1) / states.shape[1],
    "mean_sqrt_len_tokens": lambda states: states.sum(1) / states.shape[1] ** 0.5,
    "weightedmean": _later_weigh_more,
    "lasttoken": lambda states: states[:, -1],
    OWN_POOLING: lambda states: states[:, 0],
}


class Transformer(Protocol):
    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's tokens, cut to the limit."""

    def states(self, rows: Sequence[list[int]]) -> Iterator[torch.Tensor]:
        """The last layer for rows sorted by length, in blocks of [texts, tokens, width] with no padding."""


class TextEncoder:
    """Computes what a `Source` describes."""

    def __init__(self, folder: Path, source: Source, device: str, dtype: torch.dtype) -> None:
        self.limit, self.prompt = source.max_tokens or 512, source.prompt
        self.transformer: Transformer
        if source.pooling and is_plain_bert(folder):  # a task with none was learned on transformers' rounding
            self.transformer = Bert(folder, self.limit, device, dtype)
        else:
            from mscgl.graphs.encoders.pretrained import Pretrained

            self.transformer = Pretrained(folder, self.limit, device, dtype, source.pooling == OWN_POOLING)
        self.poolings = (source.pooling or "mean").split("+")
        self.skipped = 0 if source.pools_prompt else len(self.transformer.tokenize([self.prompt])[0]) - 1
        self.layers = [
            functional.normalize if layer == NORMALIZE else _dense(folder / layer, device)
            for layer in source.layers
        ]

    def __call__(self, texts: Sequence[str]) -> torch.Tensor:
        cut = [self.prompt + text[: self.limit * _CHARACTERS_PER_TOKEN] for text in texts]
        rows = [row or [0] for row in self.transformer.tokenize(cut)]
        order = sorted(range(len(rows)), key=lambda at: len(rows[at]))
        blocks = self.transformer.states([rows[at] for at in order])
        features = torch.cat([self._pool(states) for states in blocks])[torch.tensor(order).argsort()]
        for layer in self.layers:
            features = layer(features)
        return features

    def _pool(self, states: torch.Tensor) -> torch.Tensor:
        rest = states[:, min(self.skipped, states.shape[1] - 1) :]
        return torch.cat([_POOLINGS[name](states if name == "cls" else rest) for name in self.poolings], 1)


def _dense(folder: Path, device: str) -> Step:
    """A Dense module of sentence-transformers."""
    name = json.loads((folder / "config.json").read_bytes())["activation_function"].rpartition(".")[2]
    activation = getattr(torch.nn, name)()
    saved = {k: v.to(device, torch.float32) for k, v in load_file(folder / "model.safetensors").items()}
    return lambda x: activation(functional.linear(x, saved["linear.weight"], saved.get("linear.bias")))

"""BERT's forward pass (Devlin et al., 2019), which most small text encoders share.

It spares them the seconds that importing transformers takes. Texts lie end to end with no padding between
them, and each attends to its own tokens alone, so its states are the same in any batch.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch.nn import functional

from mscgl.graphs.encoders.precision import ROWS, PackedLinear

_PLAIN = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
}
_TOKENS_AT_ONCE = {"cpu": ROWS[-1], "cuda": 16384}


def is_plain_bert(folder: Path) -> bool:
    """Whether `Bert` computes the model in that folder."""
    config = json.loads((folder / "config.json").read_bytes())
    files = all((folder / name).is_file() for name in ("tokenizer.json", "model.safetensors"))
    return (
        files and "model_type" in config and all(config.get(k, usual) == usual for k, usual in _PLAIN.items())
    )


class Bert:
    """A `Transformer` of `text.py`."""

    def __init__(self, folder: Path, max_tokens: int, device: str, dtype: torch.dtype) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        self.heads, self.epsilon = config["num_attention_heads"], config.get("layer_norm_eps", 1e-12)
        self.device, self.dtype = device, dtype
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(min(max_tokens, config["max_position_embeddings"]))
        saved = {
            name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): tensor
            for name, tensor in load_file(folder / "model.safetensors").items()
        }

        def take(name: str) -> torch.Tensor:
            if name not in saved:
                raise ValueError(f"it has no weights for {name}")
            return saved[name].to(device, dtype, copy=True)

        def pair(*names: str) -> tuple[torch.Tensor, torch.Tensor]:
            weight, bias = (torch.cat([take(f"{n}.{part}") for n in names]) for part in ("weight", "bias"))
            return weight, bias

        self.words = take("embeddings.word_embeddings.weight")
        kind = take("embeddings.token_type_embeddings.weight")[0]
        self.places = take("embeddings.position_embeddings.weight").float() + kind
        self.first_norm = pair("embeddings.LayerNorm")
        self.layers = [
            (
                PackedLinear(*pair(*(f"{at}.attention.self.{part}" for part in ("query", "key", "value")))),
                PackedLinear(*pair(f"{at}.attention.output.dense")),
                pair(f"{at}.attention.output.LayerNorm"),
                PackedLinear(*pair(f"{at}.intermediate.dense"), gelu=True),
                PackedLinear(*pair(f"{at}.output.dense")),
                pair(f"{at}.output.LayerNorm"),
            )
            for at in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"]))
        ]

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.tokenizer.encode(text).ids for text in texts]

    def states(self, rows: Sequence[list[int]]) -> Iterator[torch.Tensor]:
        some: list[list[int]] = []
        tokens = 0
        for row in rows:
            if some and tokens + len(row) > _TOKENS_AT_ONCE[self.device]:
                yield from self._run(some, tokens)
                some, tokens = [], 0
            some.append(row)
            tokens += len(row)
        yield from self._run(some, tokens)

    def _run(self, rows: list[list[int]], tokens: int) -> Iterator[torch.Tensor]:
        spare = [0] * (next((height for height in ROWS if height >= tokens), tokens) - tokens)
        ids = torch.tensor([*chain(*rows), *spare], device=self.device)
        places = torch.tensor([*chain(*(range(len(row)) for row in rows)), *spare], device=self.device)
        runs, start = [], 0
        for length, alike in groupby(map(len, rows)):
            runs.append((slice(start, start := start + length * len(list(alike))), length))

        x = self._norm((self.words[ids] + self.places[places]).to(self.dtype), self.first_norm)
        mixed = torch.zeros_like(x)
        size = x.shape[1] // self.heads
        for project, merge, attention_norm, widen, narrow, last_norm in self.layers:
            projected = project(x).float()
            for run, length in runs:
                query, key, value = (
                    projected[run].view(-1, length, 3, self.heads, size).permute(2, 0, 3, 1, 4)
                )
                attended = functional.scaled_dot_product_attention(query, key, value)
                mixed[run].view(-1, length, self.heads, size).copy_(attended.transpose(1, 2))
            x = self._norm(merge(mixed).add_(x), attention_norm)
            x = self._norm(narrow(widen(x)).add_(x), last_norm)
        for run, length in runs:
            yield x[run].float().view(-1, length, x.shape[1])

    def _norm(self, x: torch.Tensor, weights: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        return functional.layer_norm(x, x.shape[1:], *weights, self.epsilon)

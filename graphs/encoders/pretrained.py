"""Any model in the format of the transformers library, with neither its code nor pickles."""

import threading
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
import transformers

_SAFELY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 16384}
_LENGTH_STEP = 8
_tokenizing = threading.Lock()
"""Each call sets the tokenizer's truncation, so threads take turns."""


class Tower(torch.nn.Module):
    """The part of a model that reads one `side`, "text" or "vision", with its projection if it has one."""

    def __init__(self, folder: Path, side: str) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        kind = transformers.AutoConfig.from_pretrained(folder, **_SAFELY).model_type
        loader = transformers.AutoModelForTextEncoding if kind.endswith("t5") else transformers.AutoModel
        model, loading = loader.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **_SAFELY
        )
        if absent := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise ValueError(f"it has no weights for {absent[0]}")
        self.pools = not loading["missing_keys"]
        projection = "text_projection" if side == "text" else "visual_projection"
        self.projection = getattr(model, projection, torch.nn.Identity())
        model = getattr(model, f"{side}_model", model)
        self.model = model.get_encoder() if getattr(model.config, "is_encoder_decoder", False) else model

    def forward(self, *inputs: torch.Tensor, **named: torch.Tensor) -> torch.Tensor:
        """The model's own summary of each input, or else the state of its first token."""
        output = self.model(*inputs, **named)
        pooled = getattr(output, "pooler_output", None) if self.pools else None
        return self.projection(output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1))


class Pretrained:
    """A `Transformer` of `text.py`. With `own_pooling`, a text's one state is the model's summary of it."""

    def __init__(self, folder: Path, max_tokens: int, device: str, dtype: torch.dtype, own_pooling: bool):
        self.tower = Tower(folder, "text").to(device).eval()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_SAFELY)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_tokens):
            raise ValueError("it has no vocabulary")
        config = self.tower.model.config
        positions = getattr(config, "max_position_embeddings", max_tokens)
        self.limit = min(
            max_tokens, self.tokenizer.model_max_length, positions if positions > 0 else max_tokens
        )
        # SigLIP was trained on texts padded to its full length, with no mask, and reads the last position.
        self.full_length = positions if config.model_type.startswith("siglip") else None
        self.device, self.dtype, self.own_pooling = device, dtype, own_pooling

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        with _tokenizing:
            return self.tokenizer(list(texts), truncation=True, max_length=self.limit)["input_ids"]

    def states(self, rows: Sequence[list[int]]) -> Iterator[torch.Tensor]:
        for (length, _), group in groupby(rows, self._shape):
            alike, size = list(group), max(1, _TOKENS_AT_ONCE[self.device] // length)
            for start in range(0, len(alike), size):
                yield from self._run(alike[start : start + size], length)

    def _shape(self, row: list[int]) -> tuple[int, bool]:
        """The padded length, which rounding depends on, and so is set by the text alone.

        A group has padding in every row or in none, as a mask of all ones selects another attention kernel.
        """
        length = self.full_length or min(self.limit, (len(row) // _LENGTH_STEP + 1) * _LENGTH_STEP)
        return length, len(row) == length

    def _run(self, rows: list[list[int]], length: int) -> list[torch.Tensor]:
        pad = self.tokenizer.pad_token_id or 0
        ids = torch.tensor([row + [pad] * (length - len(row)) for row in rows], device=self.device)
        mask = (torch.arange(length) < torch.tensor([[len(row)] for row in rows])).long().to(self.device)
        inputs = {"input_ids": ids} | ({} if self.full_length else {"attention_mask": mask})
        with torch.autocast(self.device, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            if self.own_pooling:
                return [self.tower(**inputs).float()[:, None]]
            states = self.tower.model(**inputs).last_hidden_state.float()
        return [one[None, : len(row)] for one, row in zip(states, rows, strict=True)]

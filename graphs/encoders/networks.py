"""The frozen networks that turn texts and pictures into features.

An item's features must not depend on what it is encoded with, or a resumed run would differ from a fresh
one. Kernels round differently for different shapes, so each item goes through in a tensor whose shape depends
on that item alone: texts are grouped by length, and a short group is filled up with copies.
"""

import functools
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from mscgl.base.errors import InputError, MscglError
from mscgl.graphs.encoders.files import encoder_folder
from mscgl.graphs.pictures import decode
from mscgl.graphs.task import Source

_TOKENS_AT_ONCE = {"cpu": 384, "cuda": 8192}
_PICTURES_AT_ONCE = {"cpu": 4, "cuda": 64}
_LENGTH_STEP = 8
_CHARACTERS_PER_TOKEN = 64
"""More than any text has, so cutting there only saves the tokenizer's time."""


def encode(kind: str, source: Source, items: Sequence[Any]) -> np.ndarray:
    """[items, width] in half precision."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with warnings.catch_warnings(action="ignore"):
        encoder = _load(kind, source, device)
        with torch.no_grad(), torch.autocast(device, torch.bfloat16, enabled=has_bf16(device)):
            features = encoder(items).half().cpu().numpy()
    if not np.isfinite(features).all():
        raise InputError(f"encoder {source.encoder}: gives values that are not finite in half precision")
    return features


def has_bf16(device: str) -> bool:
    """Whether the hardware itself multiplies bfloat16. Emulation is slower than single precision."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def release() -> None:
    """Give back the memory of the loaded encoders."""
    _load.cache_clear()
    torch.cuda.empty_cache()


@functools.lru_cache(maxsize=2)
def _load(kind: str, source: Source, device: str) -> Callable[[Sequence[Any]], torch.Tensor]:
    folder = encoder_folder(source)
    try:
        with torch.random.fork_rng(devices=[]):  # a cache miss must not shift the caller's random numbers
            if kind == "text":
                return TextEncoder(folder, source.max_tokens or 512, device)
            return PictureEncoder(folder, device)
    except (MscglError, MemoryError):
        raise
    except Exception as error:  # the libraries raise many types for a model that they do not know
        library = "a transformers text model" if kind == "text" else "a timm picture model"
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"encoder {source.encoder}: cannot be loaded as {library}: {cause}") from None


def _in_fixed_groups(items: Sequence[Any], size: int, run: Callable[[list], torch.Tensor]) -> torch.Tensor:
    groups = [list(items[start : start + size]) for start in range(0, len(items), size)]
    return torch.cat([run(group + group[:1] * (size - len(group)))[: len(group)] for group in groups])


class TextEncoder:
    """The mean of a transformer's last hidden states over a text's tokens."""

    def __init__(self, folder: Path, max_tokens: int, device: str) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        safely: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **safely)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_tokens):
            raise ValueError("it has no vocabulary")
        model, loading = transformers.AutoModel.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **safely
        )
        if absent := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise ValueError(f"it has no weights for {absent[0]}")
        positions = getattr(model.config, "max_position_embeddings", max_tokens)
        self.limit = min(
            max_tokens, self.tokenizer.model_max_length, positions if positions > 0 else max_tokens
        )
        self.model = (model.get_encoder() if model.config.is_encoder_decoder else model).to(device).eval()
        self.device = device
        with torch.no_grad():
            self._pool([[0, 0]], 2)  # a model that needs more than text fails here, with the cause

    def __call__(self, texts: Sequence[str]) -> torch.Tensor:
        cut = [text[: self.limit * _CHARACTERS_PER_TOKEN] for text in texts]
        tokens = self.tokenizer(cut, truncation=True, max_length=self.limit)["input_ids"]
        # A group has padding in every row or in none, as a mask of all ones selects another attention kernel.
        groups = defaultdict(list)
        for at, row in enumerate(tokens):
            length = min(self.limit, (len(row) // _LENGTH_STEP + 1) * _LENGTH_STEP)
            groups[length, len(row) == length].append(at)
        pooled = [
            _in_fixed_groups(
                [tokens[at] for at in members],
                max(1, _TOKENS_AT_ONCE[self.device] // length),
                functools.partial(self._pool, length=length),
            )
            for (length, _), members in groups.items()
        ]
        order = torch.tensor([at for members in groups.values() for at in members])
        return torch.cat(pooled)[order.argsort()]

    def _pool(self, rows: list[list[int]], length: int) -> torch.Tensor:
        pad = self.tokenizer.pad_token_id or 0
        ids = torch.tensor([row + [pad] * (length - len(row)) for row in rows], device=self.device)
        mask = (torch.arange(length) < torch.tensor([[len(row)] for row in rows])).long().to(self.device)
        states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state.float()
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


class PictureEncoder:
    """A timm model's pooled features. The whole picture is squeezed to its input size, so none is cropped."""

    def __init__(self, folder: Path, device: str) -> None:
        import timm
        from timm.data import resolve_model_data_config

        if not (folder / "model.safetensors").is_file():  # timm would fall back on a pickle
            raise ValueError("it has no model.safetensors")
        self.model = (
            timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).to(device).eval()
        )
        config = resolve_model_data_config(self.model)
        self.size = (config["input_size"][2], config["input_size"][1])
        self.mean, self.std = (torch.tensor(config[key], device=device) for key in ("mean", "std"))
        self.device = device

    def __call__(self, pictures: Sequence[bytes]) -> torch.Tensor:
        pixels = [np.asarray(decode(one).resize(self.size, Image.Resampling.BICUBIC)) for one in pictures]
        return _in_fixed_groups(pixels, _PICTURES_AT_ONCE[self.device], self._run)

    def _run(self, pixels: list[np.ndarray]) -> torch.Tensor:
        batch = torch.from_numpy(np.stack(pixels)).to(self.device) / 255
        return self.model(((batch - self.mean) / self.std).permute(0, 3, 1, 2).contiguous()).float()

"""The encoders that this process has loaded."""

import functools
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from mscgl.base.devices import allow_no_temporary_folder
from mscgl.base.errors import InputError, MscglError
from mscgl.graphs.data.task import Source
from mscgl.graphs.encoders.files import encoder_folder, gist
from mscgl.graphs.encoders.text import TextEncoder
from mscgl.graphs.encoders.vision import PictureEncoder

Encoder = Callable[[Sequence[Any]], torch.Tensor]
_FEWEST_EACH, _TURNS = {"text": 16, "image": 1}, 2
_one_at_a_time = threading.Lock()


def encode(kind: str, source: Source, items: Sequence[Any], device: str, precision: str) -> np.ndarray:
    """[items, width] in half precision."""
    with _one_at_a_time:
        with torch.inference_mode():
            encoder = _load(kind, source, device, precision)
        features = (
            _on_each_core(encoder, items, _FEWEST_EACH[kind]) if device == "cpu" else _run(encoder, items)
        )
    if not np.isfinite(features).all():
        raise InputError(f"encoder {source.encoder}: gives values that are not finite in half precision")
    return features


def _on_each_core(encoder: Encoder, items: Sequence[Any], fewest: int) -> np.ndarray:
    """Each core gets items of its own. Threads that share a small product spin as they wait."""
    cores = torch.get_num_threads()
    if (parts := min(cores * _TURNS, len(items) // fewest)) < 2 or cores < 2:
        return _run(encoder, items)

    def alone(part: np.ndarray) -> np.ndarray:
        torch.get_num_threads()  # a thread's first call sets it to the process's
        torch.set_num_threads(1)
        return _run(encoder, [items[at] for at in part])

    try:
        return np.vstack(list(_pool(cores).map(alone, np.array_split(np.arange(len(items)), parts))))
    finally:
        torch.set_num_threads(cores)


def _run(encoder: Encoder, items: Sequence[Any]) -> np.ndarray:
    with torch.inference_mode():
        return encoder(items).half().cpu().numpy()


@functools.lru_cache(maxsize=1)
def _pool(cores: int) -> ThreadPoolExecutor:
    """Its threads last, since each compiles its own kernels."""
    return ThreadPoolExecutor(cores)


def release() -> None:
    """Give back the memory of the loaded encoders."""
    _load.cache_clear()
    torch.cuda.empty_cache()


@functools.lru_cache(maxsize=4)
def _load(kind: str, source: Source, device: str, precision: str) -> Encoder:
    folder, dtype = encoder_folder(source), getattr(torch, precision)
    allow_no_temporary_folder()
    try:
        # A cache miss must not shift the caller's random numbers.
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            if kind == "image":
                return PictureEncoder(folder, device, dtype)
            encoder = TextEncoder(folder, source, device, dtype)
            encoder(["."])  # a model that needs more than text fails here, with the cause
            return encoder
    except (MscglError, MemoryError):
        raise
    except Exception as error:  # the libraries raise many types for a model that they do not know
        noun, cause = "text" if kind == "text" else "picture", gist(error)
        raise InputError(f"encoder {source.encoder}: cannot be loaded as a {noun} model: {cause}") from None

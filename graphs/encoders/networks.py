"""The encoders that this process has loaded."""

import functools
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from mscgl.base.devices import allow_no_temporary_folder
from mscgl.base.errors import InputError, MscglError
from mscgl.graphs.data.task import Source
from mscgl.graphs.encoders.files import encoder_folder, gist
from mscgl.graphs.encoders.text import TextEncoder
from mscgl.graphs.encoders.vision import PictureEncoder

_one_at_a_time = threading.Lock()


def encode(kind: str, source: Source, items: Sequence[Any], device: str, precision: str) -> np.ndarray:
    """[items, width] in half precision."""
    with _one_at_a_time, torch.inference_mode():
        features = _load(kind, source, device, precision)(items).half().cpu().numpy()
    if not np.isfinite(features).all():
        raise InputError(f"encoder {source.encoder}: gives values that are not finite in half precision")
    return features


def release() -> None:
    """Give back the memory of the loaded encoders."""
    _load.cache_clear()
    torch.cuda.empty_cache()


@functools.lru_cache(maxsize=4)
def _load(kind: str, source: Source, device: str, precision: str) -> Callable[[Sequence[Any]], torch.Tensor]:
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

"""What torch finds on this machine, such as a GPU that works. Imports torch only when asked."""

import functools
import os
import tempfile
import warnings


def usable_device(gpu: bool = True) -> str:
    """The name of the device to compute on: the GPU if it is wanted and works, else the CPU."""
    return "cuda" if gpu and _cuda_works() else "cpu"


@functools.cache
def _cuda_works() -> bool:
    """A card that torch lists may still be too old for its kernels, so one is run."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.cuda.is_available() and torch.ones(1, device="cuda").add(1).item() == 2
    except RuntimeError:
        return False


def gpu_memory() -> list[int]:
    """The bytes of each GPU that this process can use."""
    import torch

    cards = range(torch.cuda.device_count() if _cuda_works() else 0)
    return [torch.cuda.get_device_properties(card).total_memory for card in cards]


def allow_no_temporary_folder() -> None:
    """Call before importing timm, transformers or PyG, for which torch makes a folder that stays unused."""
    try:
        tempfile.gettempdir()
    except FileNotFoundError:  # every disk is read-only
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", os.sep)

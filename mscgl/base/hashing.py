"""Hashes that are the same on every machine and in every release, since stored tasks depend on them."""

import hashlib
import unicodedata
from collections.abc import Iterable

import numpy as np


def plain(text: str) -> str:
    """Without case, width or runs of spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def hashed(texts: Iterable[str], salt: str = "") -> np.ndarray:
    """64 bits for each text, and 0 for an empty one."""
    prefix = f"{salt}\0"
    digests = (
        hashlib.blake2b((prefix + text).encode(errors="replace"), digest_size=8).digest()
        if text
        else bytes(8)
        for text in texts
    )
    return np.frombuffer(b"".join(digests), "<u8")


def mixed(values: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64 (Steele et al., 2014): every bit depends on every other."""
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


def stamped(hashes: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Other hashes for each time. 0 stays 0, and an infinite time changes nothing."""
    bits = (times.astype(np.float64) + 0.0).view(np.uint64)
    return hashes + mixed(~bits) * (np.isfinite(times) & (hashes != 0))


def gaussians(seeds: np.ndarray, count: int) -> np.ndarray:
    """[seeds, count] standard normal numbers. numpy's generators may change between its releases."""
    from scipy.special import ndtri

    steps = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = mixed(mixed(seeds.astype(np.uint64))[:, None] + steps) >> np.uint64(41)
    return ndtri((bits.astype(np.float32) + 0.5) / 2**23)

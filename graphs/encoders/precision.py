"""In which precision an encoder runs, and the matrix products that allow the quicker one.

A row's answer must not depend on its batch. In single precision, features move by 1e-6 with the batch. In
bfloat16 one rounding that falls the other way grows to 1e-2 by the last layer, so that is used only where a
product gives each row the same bits however many rows there are.
"""

import functools

import torch
from torch.nn import functional

ROWS = (16, 32, 48, *range(64, 513, 64))
"""The heights that products are padded to, as each new shape costs the compiling of a kernel."""


def has_bf16(device: str) -> bool:
    """Whether the hardware itself multiplies bfloat16. Emulation is slower than single precision."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def best_precision(device: str) -> str:
    """The name of a torch type. On a GPU, cuBLAS chooses its order of addition by the shape."""
    steady = device == "cpu" and has_bf16(device) and _is_steady(torch.get_num_threads())
    return "bfloat16" if steady else "float32"


class PackedLinear:
    """`x @ weight.T + bias`, and perhaps a GELU. On a CPU, by oneDNN with the weight laid out once."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, gelu: bool = False) -> None:
        self.packed = weight.is_cpu and torch.backends.mkldnn.is_available()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, ROWS[-1]) if self.packed else weight
        self.bias, self.gelu = bias, gelu

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        x = x.to(self.weight.dtype)
        if self.packed:
            after: tuple = ("gelu", [], "none") if self.gelu else ("none", [], "")
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, *after)
        x = functional.linear(x, self.weight, self.bias)
        return functional.gelu(x) if self.gelu else x


@functools.cache
def _is_steady(threads: int) -> bool:
    """Tries long sums, which are the first that a library splits among its threads."""
    random = torch.Generator().manual_seed(0)
    x, weight = (torch.rand(rows, 1536, generator=random).sub(0.5).bfloat16() for rows in (ROWS[-1], 384))
    bias = weight[:, 0].contiguous()
    for product in (
        PackedLinear(weight, bias),
        functools.partial(functional.linear, weight=weight, bias=bias),
    ):
        torch.set_num_threads(1)  # as in bulk
        whole = product(x)
        steady = all(torch.equal(product(x[-rows:]), whole[-rows:]) for rows in ROWS[:-1])
        torch.set_num_threads(threads)
        if not (steady and all(torch.equal(product(x[-rows:]), whole[-rows:]) for rows in ROWS)):
            return False
    return True

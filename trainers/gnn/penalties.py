"""The two penalties on shared weights (Cai et al., WWW 2022, Eq. 10 and 11).

A matrix here is [parts, units, width_in]: a unit's row is its row of W and of W_self, side by side.
"""

import torch
from torch import Tensor


def row_norms(matrix: Tensor) -> Tensor:
    """‖M[i, :]‖₂ for each unit. Their sum is the block-sparsity penalty; a zero row has gradient zero."""
    return torch.linalg.vector_norm(matrix, dim=(0, 2))


def gram(matrix: Tensor) -> Tensor:
    """M·Mᵀ: [units, units]."""
    return torch.bmm(matrix, matrix.mT).sum(dim=0)


def overlap(reference_gram: Tensor, delta: Tensor) -> Tensor:
    """‖W_refᵀ ψ‖² = ⟨ψ, (W_ref W_refᵀ) ψ⟩, which never builds the width_in × width_in product.

    The product with ψ is half the gradient, so it is held constant and counted twice, and the backward
    pass needs no matrix product of its own.
    """
    pulled = reference_gram @ delta.detach()
    value = (delta * pulled).sum()
    return 2 * value - value.detach()

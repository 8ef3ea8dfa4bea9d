import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mscgl.trainers.gnn.muon import Muon, orthogonalised


@given(st.integers(2, 9), st.integers(2, 9), st.sampled_from([1e-6, 1, 1e6]), st.integers(0, 99))
def test_each_matrix_keeps_its_singular_vectors_and_gets_values_near_1(rows, columns, scale, seed):
    random = torch.Generator().manual_seed(seed)
    left, _, right = torch.linalg.svd(torch.randn(3, rows, columns, generator=random), full_matrices=False)
    values = scale * (0.05 + torch.rand(3, 1, min(rows, columns), generator=random))
    inner = left.mT @ orthogonalised(left * values @ right) @ right.mT
    torch.testing.assert_close(inner, torch.eye(min(rows, columns)).expand_as(inner), atol=0.35, rtol=0)


@pytest.mark.parametrize("shape", [(6, 4), (4, 6)])
def test_rows_and_matrices_of_zeros_stay_so(shape):
    matrices = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    matrices[0], matrices[1, 2] = 0, 0
    assert torch.equal(orthogonalised(matrices) == 0, matrices == 0)


def test_the_steps_are_torchs_own_but_for_its_rounding():
    start, found = torch.randn(12, 8, generator=torch.Generator().manual_seed(0)), []
    for optimiser_for in (Muon, lambda *given: torch.optim.Muon(*given, adjust_lr_fn="match_rms_adamw")):
        weight = start.clone().requires_grad_()
        optimiser = optimiser_for([weight], 0.02, 0.3)
        for _ in range(7):
            (weight.grad,) = torch.autograd.grad(weight.sin().sum(), weight)
            optimiser.step()
        found.append(weight.detach() - start)
    assert (found[0] - found[1]).norm() < 0.03 * found[1].norm()

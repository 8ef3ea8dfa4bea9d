"""oneDNN's matrix product against torch's own."""

from functools import partial

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from mscgl.models import products
from tests.models.dense import gradients


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch came without oneDNN")
@pytest.mark.parametrize(("width", "rows"), [(5, 3), (130, 3), (3, 130)])
def test_values_and_two_derivatives_on_strided_operands(monkeypatch, width, rows):
    monkeypatch.setattr(products, "LEAST_WORK", 1)
    monkeypatch.setattr(products, "prefers_onednn", lambda: True)
    torch.manual_seed(0)
    x, weight = (torch.randn(count, width + 2)[:, 1:-1].requires_grad_() for count in (9, rows))
    inputs = [x, weight, torch.randn(rows, requires_grad=True)]

    def results(linear):
        out = linear(*inputs)
        first = gradients((out / width).tanh(), inputs, create_graph=True)
        return out, first, torch.autograd.grad(sum(each.square().sum() for each in first), inputs)

    ours = partial(products.linear, recurs=True)
    assert "Product" in ours(x, weight).grad_fn.name()
    assert_close(results(ours), results(functional.linear), rtol=1e-4, atol=1e-4)

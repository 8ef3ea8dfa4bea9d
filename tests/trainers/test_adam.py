import torch

from mscgl.trainers.adam import AdamW


def test_the_steps_are_torchs_own_also_for_a_weight_that_is_sometimes_unused():
    found = []
    for optimiser_for in (
        AdamW,
        lambda *both: torch.optim.AdamW(*both[:2], weight_decay=both[2], fused=True),
    ):
        torch.manual_seed(0)
        weights = [torch.randn(5, 3, requires_grad=True), torch.randn(4, requires_grad=True)]
        optimiser = optimiser_for(weights, 0.1, 0.3)
        for step in range(7):
            optimiser.zero_grad()
            sum(one.sin().sum() for one in weights[: 1 + step % 2]).backward()
            optimiser.step()
        found.append(weights)
    assert all(map(torch.equal, *found))

"""Adam without a Python loop over the parameters."""

import contextlib
from collections.abc import Iterable, Iterator

import torch
from torch import nn

from mscgl.trainers.multitask.settings import TrainingSettings


class FlatAdam:
    """Makes the parameters views of one vector, and their gradients views of another, and updates that."""

    def __init__(self, parameters: Iterable[nn.Parameter], settings: TrainingSettings) -> None:
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        values = nn.utils.parameters_to_vector(trained).detach()
        values.grad = self._gradients = torch.zeros_like(values)
        sizes = [parameter.numel() for parameter in trained]
        views = zip(trained, values.split(sizes), self._gradients.split(sizes), strict=True)
        for parameter, value, gradient in views:
            parameter.data, parameter.grad = value.view_as(parameter), gradient.view_as(parameter)
        kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        self._adam = kind([values], weight_decay=settings.weight_decay, fused=True)

    def step(self, learning_rate: float) -> None:
        """Apply the gradients, and clear them."""
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        self._gradients.zero_()


@contextlib.contextmanager
def flushing_denormals() -> Iterator[None]:
    """A dead unit's weights decay towards 1e-40, where a CPU's arithmetic is many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)

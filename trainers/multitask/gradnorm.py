"""GradNorm (Chen et al. 2018): loss weights that keep the tasks' gradients in balance."""

import torch

_LOWEST_WEIGHT = 0.01
"""A weight stays positive, so that its task can come back."""


class GradNorm:
    """Moves the weights w to reduce Σ|G_i − mean(G)·r_i^α|, with the target held constant.

    G_i = w_i·‖∇L_i‖ at the last shared layer, and r_i is L_i/L_i(0) over its mean. Since G_i is linear in
    w_i, the derivative is sign(G_i − target_i)·‖∇L_i‖, and no second-order pass is needed.
    """

    def __init__(self, tasks: int, alpha: float, rate: float) -> None:
        self.weights = torch.ones(tasks)
        self._alpha = alpha
        self._first_losses: torch.Tensor | None = None
        self._optimizer = torch.optim.Adam([self.weights], lr=rate, fused=True)

    def update(self, losses: list[float], norms: list[float]) -> None:
        """One step, given each task's loss and the norm of its unweighted gradient."""
        loss, norm = torch.tensor([losses, norms])
        loss = loss.clamp(min=1e-12)  # a task that is solved exactly must not make a ratio 0/0
        if self._first_losses is None:
            self._first_losses = loss
        left = loss / self._first_losses
        weighted = self.weights * norm
        target = weighted.mean() * (left / left.mean()) ** self._alpha
        self.weights.grad = (weighted - target).sign() * norm
        self._optimizer.step()
        self.weights.clamp_(min=_LOWEST_WEIGHT)
        self.weights *= len(losses) / self.weights.sum()

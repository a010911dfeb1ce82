"""Muon for the blocks' matrices, and Adam for the embeddings, norms and biases."""

from typing import Any

import torch

_MOMENTUM = 0.95
State = dict[str, torch.Tensor]


class MuonWithAdam(torch.optim.Optimizer):
    """One learning rate serves both, and only Muon's weights decay.

    ``torch.optim.Muon`` iterates in bfloat16, which is very slow on a processor without it.
    """

    def __init__(self, network: torch.nn.Module, weight_decay: float) -> None:
        groups: list[dict[str, Any]] = [{"params": [], "muon": muon} for muon in (False, True)]
        for name, weight in network.named_parameters():
            groups[weight.ndim == 2 and ".h." in name]["params"].append(weight)
        super().__init__(groups, {"weight_decay": weight_decay})

    @torch.no_grad()
    def follow(self, rate: float, step: int) -> None:
        """Take a step, counted from 1, against the weights' gradients."""
        for group in self.param_groups:
            for weight in group["params"]:
                if group["muon"]:
                    change = _muon(weight.grad, self.state[weight]) + group["weight_decay"] * weight
                else:
                    change = _adam(weight.grad, self.state[weight], step)
                weight -= rate * change


def _muon(gradient: torch.Tensor, state: State) -> torch.Tensor:
    """Nesterov momentum with its singular values brought near 1, at the size of Adam's steps.

    The Newton-Schulz iteration and both scales are those that ``torch.optim.Muon`` documents.
    """
    mean = state.setdefault("mean", torch.zeros_like(gradient))
    mean.lerp_(gradient, 1 - _MOMENTUM)
    tall = gradient.shape[0] > gradient.shape[1]
    change = gradient.lerp(mean, _MOMENTUM)
    change = (change.T if tall else change) / change.norm().clamp(min=1e-12)
    for _ in range(5):
        gram = change @ change.T
        change = 3.4445 * change + (2.0315 * gram @ gram - 4.775 * gram) @ change
    return 0.2 * max(gradient.shape) ** 0.5 * (change.T if tall else change)


def _adam(gradient: torch.Tensor, state: State, step: int) -> torch.Tensor:
    mean = state.setdefault("mean", torch.zeros_like(gradient))
    square = state.setdefault("square", torch.zeros_like(gradient))
    mean.lerp_(gradient, 0.1)
    square.lerp_(gradient**2, 0.01)
    return mean / (1 - 0.9**step) / ((square / (1 - 0.99**step)).sqrt() + 1e-8)

"""A mixture of experts as one module after another. It waits for the device's choice of them."""

from typing import Any

import torch
from torch import Tensor, nn

from accel_pipelines.kernels.descriptions import Branch, Experts
from accel_pipelines.kernels.interface import Kernels


def _feed_forward(branch: Branch, kernels: Kernels) -> nn.Module:
    return nn.Sequential(kernels.linear(branch.inputs), kernels.linear(branch.output))


class UnfusedExperts(nn.Module):
    def __init__(self, own: Experts, kernels: Kernels) -> None:
        super().__init__()
        routing, device = own.routing, kernels.device
        self.router, self.count = kernels.linear(own.router), len(own.experts)
        self.per_entry, self.renormalizes = routing.per_entry, routing.renormalizes
        self.scales, biases = nn.Buffer(routing.scales.to(device)), routing.sigmoid_biases
        self.biases = None if biases is None else nn.Buffer(biases.to(device))
        self.experts: Any = nn.ModuleList(_feed_forward(each, kernels) for each in own.experts)
        self.shared = _feed_forward(own.shared, kernels) if own.shared else None
        self.is_gated = own.is_gated
        norms: Any = map(kernels.norm, own.norms) if own.norms else [nn.Identity()] * 2
        self.norm, self.shared_norm = norms

    def forward(self, x: Tensor) -> Tensor:
        scores = self.router(x)
        weights, chosen = self._route(scores[:, : self.count])
        counts: list[int] = chosen.flatten().bincount(minlength=self.count).tolist()
        pairs = chosen.flatten().argsort().split(counts)
        results = x.new_empty(chosen.numel(), x.shape[1])
        for index, expert in enumerate(self.experts):
            if counts[index] > 0:
                results[pairs[index]] = expert(x[pairs[index] // self.per_entry])
        total = self.norm((results.unflatten(0, chosen.shape) * weights[:, :, None]).sum(1))
        if self.shared is not None:
            shared = self.shared_norm(self.shared(x))
            total = total + (shared * scores[:, -1:].sigmoid() if self.is_gated else shared)
        return total

    def _route(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        if self.biases is None:
            chances = scores.softmax(1)
        else:
            chances = scores.sigmoid()
            scores = chances + self.biases
        chosen = torch.argsort(scores, stable=True, descending=True)[:, : self.per_entry]
        weights = chances.gather(1, chosen)
        if self.renormalizes:
            weights = weights / (weights.sum(1, keepdim=True) + 1e-20)
        return weights * self.scales[chosen], chosen

"""The encoder and decoder as TorchScript files that need nothing but torch.

docs/stored-formats.md fixes their signatures, so each makes its batch from those arguments.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from accel_pipelines.dropin.hf.customization import bind_module
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.reference.attention import prompt_of_each_entry
from accel_pipelines.kernels.reference.backend import ReferenceKernels
from accel_pipelines.kernels.reference.logits import ReferenceOutputLayer
from accel_pipelines.kernels.tensors import ModuleForward
from accel_pipelines.models.builder import build_model, torchscript_quietly
from accel_pipelines.models.model import Model


class Encoder(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        assert isinstance(model.encoder, ModuleForward) and model.spec.encoder is not None
        self.encoder, self.layers = model.encoder.module, model.cross_attention[0]
        positions = model.spec.encoder.positions
        self.unpositioned_token = positions.unpositioned_token if positions else -1

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        starts = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
        counted = (tokens != self.unpositioned_token).long()
        before = counted.cumsum(0) - counted
        positions = before - before[starts[prompt_of_each_entry(starts, tokens.shape[0])]]
        none, ranks = tokens[:0], torch.arange(int(lengths.max()), device=tokens.device)
        batch = Batch(tokens, positions, starts, ranks, none, none, none, none, none, none, none)
        return self.encoder(batch).unflatten(1, [self.layers, 2, -1]).permute(1, 2, 0, 3)


class Decoder(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        assert isinstance(model.output_layer, ReferenceOutputLayer)
        assert isinstance(model.decoder, ModuleForward)
        self.decoder, self.output = model.decoder.module, model.output_layer.projection

    def forward(
        self, tokens: Tensor, memory: Tensor, spans: Tensor, cache: Tensor, slots: Tensor
    ) -> Tensor:
        rows, spans = torch.arange(tokens.shape[0], device=tokens.device), spans.to(tokens.device)
        each = tokens.shape[0] // spans.shape[0]
        batch = Batch(
            tokens,
            torch.full_like(tokens, slots.shape[1] - 1),
            torch.arange(spans.shape[0] + 1, device=tokens.device) * each,
            rows[:each],
            slots[:, -1],
            rows,
            slots,
            spans[:, :1] + torch.arange(int(spans[:, 1].max()), device=tokens.device),
            spans[:, 1],
            rows[:0],
            rows[:0],
        )
        return self.output(self.decoder(batch, cache, memory))


def write_modules(model: Any, folder: Path) -> None:
    built = build_model(bind_module(model), ReferenceKernels(torch.float32, torch.device("cpu")))
    with torchscript_quietly():
        torch.jit.save(torch.jit.script(Encoder(built)), folder / "encoder.pt")
        torch.jit.save(torch.jit.script(Decoder(built)), folder / "decoder.pt")

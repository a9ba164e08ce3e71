"""A torch model as it is trained: which weights learn, how fast, and its loss on a batch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from accel_pipelines.common.imports import install_command, installed_version
from accel_pipelines.dropin.hf.compat import recomputing_activations
from accel_pipelines.translate.on_engine.sentence_model import ForcedTokens

# Each weight's step is this share of its tensor's size. T5's are ten times as large as Marian's
# and mBART's, and so are the rates that suit it.
_RELATIVE_RATE, _LEAST_SIZE = 4e-3, 0.02
_LORA_RATE, _LORA_RANK = 3e-4, 16
_LONGEST_GRADIENT = 1.0
_MOST_KEPT_ACTIVATIONS = 1e9  # A model with more parameters computes them again.
_WORTH_REDUCING = 0.5  # of the vocabulary, at most
_NO_LABEL = -1


def check_lora() -> None:
    if installed_version("peft") is None:
        raise ValueError(
            f"A decoder-only model learns through LoRA. Run: {install_command('lora')}"
        )


def with_lora(model: Any) -> Any:
    import peft

    config = peft.LoraConfig(r=_LORA_RANK, lora_alpha=2 * _LORA_RANK, target_modules="all-linear")
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return peft.get_peft_model(model, config)


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type != "cpu":
        return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    from accel_pipelines.kernels.cpu.jit import CPU_FEATURES

    return bool({"avx512bf16", "amx-bf16"} & {*CPU_FEATURES})


class _ReducedHead(nn.Module):
    """It scores only some tokens, and only at the places that have a label."""

    def __init__(self, whole: nn.Linear, tokens: Tensor | slice) -> None:
        super().__init__()
        self.weight = whole.weight.detach()[tokens]
        self.bias = None if whole.bias is None else whole.bias.detach()[tokens]
        self.has_label = torch.empty(0)

    def forward(self, hidden: Tensor) -> Tensor:
        return nn.functional.linear(hidden[self.has_label], self.weight, self.bias)[None]


class Learner:
    """The tables of tokens and the output layer stay as they are. So a token that no example has
    keeps its place among those that do, and a large vocabulary needs no optimizer's state."""

    def __init__(self, model: Any, vocabulary: Sequence[int] | None) -> None:
        """A decoder-only model comes with its LoRA."""
        self._model, self._device = model, model.device
        self._is_lora = not model.config.is_encoder_decoder
        self._inner = model.get_base_model() if self._is_lora else model
        output = self._inner.get_output_embeddings()
        if not self._is_lora:
            model.requires_grad_(True)
            for module in model.modules():
                if module is output or isinstance(module, nn.Embedding):
                    module.requires_grad_(False)
        self.weights: dict[str, Tensor] = {
            name: own for name, own in model.named_parameters() if own.requires_grad
        }
        groups = [{"params": [own], "rate": self._rate_of(own)} for own in self.weights.values()]
        self.optimizer = torch.optim.Adam(groups, betas=(0.9, 0.98), fused=True)
        self.uses_bfloat16 = has_fast_bfloat16(self._device)

        self._tokens: Tensor | slice = slice(None)
        self._places = torch.arange(size := len(output.weight), device=self._device)  # by token
        if vocabulary and len(vocabulary) <= _WORTH_REDUCING * size:
            self._tokens = torch.tensor(vocabulary, device=self._device)
            self._places[self._tokens] = torch.arange(len(vocabulary), device=self._device)
        self._output = _ReducedHead(output, self._tokens)

    def _rate_of(self, weight: Tensor) -> float:
        size = float(weight.detach().square().mean().sqrt())
        return _LORA_RATE if self._is_lora else _RELATIVE_RATE * max(size, _LEAST_SIZE)

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Outside it, the model is an ordinary one."""
        model = self._inner
        with ExitStack() as stack:
            stack.enter_context(torch.enable_grad())
            stack.callback(model.set_output_embeddings, model.get_output_embeddings())
            model.set_output_embeddings(self._output)
            if (bias := getattr(model, "final_logits_bias", None)) is not None:
                stack.callback(setattr, model, "final_logits_bias", bias)
                model.final_logits_bias = bias[:, self._tokens]
            if model.num_parameters() > _MOST_KEPT_ACTIVATIONS:
                stack.enter_context(recomputing_activations(model))
            yield

    def step(self, batch: Sequence[ForcedTokens], share_of_rate: float) -> float:
        """Returns the loss."""
        with torch.autocast(self._device.type, torch.bfloat16, self.uses_bfloat16):
            loss = self.loss(batch)
        if not loss.isfinite():
            raise FloatingPointError("The model's loss is no number, so it cannot learn.")
        loss.backward()
        nn.utils.clip_grad_norm_(self.weights.values(), _LONGEST_GRADIENT, foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = share_of_rate * group["rate"]
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()

    def loss(self, batch: Sequence[ForcedTokens]) -> Tensor:
        """The mean over the outputs' tokens. A decoder never looks at the padding after it."""
        read = self._padded([[*each.given, *each.output[:-1]] for each in batch], 0)
        labels = [[_NO_LABEL] * (len(each.given) - 1) + each.output for each in batch]
        self._output.has_label = has_label = (
            wanted := self._padded(labels, _NO_LABEL)
        ) != _NO_LABEL
        inputs = {"input_ids": read}
        if not self._is_lora:
            inputs = {
                "input_ids": self._padded([each.source for each in batch], 0),
                "attention_mask": self._padded([[1] * len(each.source) for each in batch], 0),
                "decoder_input_ids": read,
            }
        logits = self._inner(**inputs, use_cache=False).logits[0]
        return nn.functional.cross_entropy(logits.float(), self._places[wanted[has_label]])

    def _padded(self, rows: Sequence[Sequence[int]], value: int) -> Tensor:
        return pad_sequence(list(map(torch.tensor, rows)), True, value).to(self._device)

    def load(self, weights: Mapping[str, Tensor], share: float = 1) -> None:
        """Moves its own that share of the way to these."""
        with torch.no_grad():
            for name, own in self.weights.items():
                if share == 1:
                    own.copy_(weights[name])
                else:
                    own.lerp_(weights[name].to(own), share)

"""One encoder and one decoder for every family. They run scripted or as they are.

Sentences lie end to end, without padding. Keys and values are [layers, 2, slots, inner].
"""

from typing import Any

import torch
from torch import Tensor, nn


class Embedder(nn.Module):
    def __init__(
        self, embedding: nn.Module, norm: nn.Module, first_position: int, unpositioned_token: int
    ) -> None:
        super().__init__()
        self.embedding = embedding
        self.norm = norm
        self.first_position = first_position
        self.unpositioned_token = unpositioned_token

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        position_ids = positions + self.first_position
        if self.unpositioned_token >= 0:
            position_ids = torch.where(tokens == self.unpositioned_token, tokens, position_ids)
        return self.norm(self.embedding(tokens, position_ids))


class Encoder(nn.Module):
    def __init__(
        self, embedder: Embedder, layers: nn.Module, to_memory: nn.Module, decoder_layers: int
    ) -> None:
        super().__init__()
        self.embedder = embedder
        self.layers: Any = layers
        self.to_memory = to_memory
        self.decoder_layers = decoder_layers

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """[all tokens] and [sentences] to the keys and values for every cross-attention."""
        counted = (tokens != self.embedder.unpositioned_token).long()
        before = counted.cumsum(0) - counted
        starts = before[lengths.cumsum(0) - lengths]
        sentences = torch.bucketize(
            torch.arange(tokens.shape[0], device=tokens.device), lengths.cumsum(0), right=True
        )
        x = self.layers.encode(self.embedder(tokens, before - starts[sentences]), lengths)
        return self.to_memory(x).view(x.shape[0], self.decoder_layers, 2, -1).permute(1, 2, 0, 3)


class Decoder(nn.Module):
    def __init__(
        self, embedder: Embedder, layers: nn.Module, final_norm: nn.Module, output: nn.Module
    ) -> None:
        super().__init__()
        self.embedder = embedder
        self.layers: Any = layers
        self.final_norm = final_norm
        self.output = output

    def forward(
        self, tokens: Tensor, memory: Tensor, spans: Tensor, cache: Tensor, slots: Tensor
    ) -> Tensor:
        """One step: each row's newest token, [rows], to logits, [rows, vocabulary].

        spans: [sentences, (start, length)] in `memory`. Each has equally many rows, together.
        slots: [rows, positions], each row's history in `cache`. The last column is written now.
        """
        return self.output(self.hidden(tokens, memory, spans, cache, slots))

    def hidden(
        self, tokens: Tensor, memory: Tensor, spans: Tensor, cache: Tensor, slots: Tensor
    ) -> Tensor:
        x = self.embedder(tokens, torch.full_like(tokens, slots.shape[1] - 1))
        return self.final_norm(self.layers.decode(x, memory, spans, cache, slots))

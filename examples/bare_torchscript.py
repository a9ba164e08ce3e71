"""Greedy search over an export's two modules, with only torch. See docs/stored-formats.md."""

import json
from pathlib import Path

import torch


@torch.no_grad()
def greedy(folder: str, sources: list[list[int]], max_length: int = 200) -> list[list[int]]:
    encoder, decoder = (torch.jit.load(f"{folder}/{name}.pt") for name in ("encoder", "decoder"))
    config = json.loads(Path(folder, "generation_config.json").read_text())
    lengths = torch.tensor([len(source) for source in sources])
    spans = torch.stack([lengths.cumsum(0) - lengths, lengths], dim=1)
    memory = encoder(torch.tensor([token for source in sources for token in source]), lengths)

    slots = torch.arange(len(sources) * max_length).view(len(sources), max_length)
    cache = memory.new_empty(memory.shape[0], 2, slots.numel(), memory.shape[3])
    outputs = torch.full((len(sources), 1), config["decoder_start_token_id"])
    end = config["eos_token_id"]
    while outputs.shape[1] < max_length and not (outputs[:, 1:] == end).any(dim=1).all():
        logits = decoder(outputs[:, -1], memory, spans, cache, slots[:, : outputs.shape[1]])
        outputs = torch.cat([outputs, logits.argmax(dim=1, keepdim=True)], dim=1)
    return [row[: row.index(end, 1) + 1] if end in row[1:] else row for row in outputs.tolist()]

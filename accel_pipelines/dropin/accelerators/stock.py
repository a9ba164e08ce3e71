"""The slow way: the model's own `generate`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from accel_pipelines.common.batching import BatchLimits, padded_batches
from accel_pipelines.dropin.hf.compat import generate_arguments
from accel_pipelines.dropin.hf.patching import unpatched, within_a_patch
from accel_pipelines.engine.request import (
    FORCED_TOKENS,
    GenerationRequest,
    Hypothesis,
    Prompt,
    decoder_inputs,
    token_list,
)
from accel_pipelines.engine.scoring import Scores
from accel_pipelines.parallel.team import check_stop

_MOST_ROWS, _MOST_TOKENS = 32, 4096


def generate(model: Any, job: GenerationRequest) -> list[list[Hypothesis]]:
    is_seeded = bool(job.seeds and job.settings.get("do_sample"))
    size, found = 1 if is_seeded else job.batch_size or 1, []
    with torch.no_grad(), without_dropout(model), torch.random.fork_rng(enabled=is_seeded):
        for first in range(0, len(job.sources), size):
            check_stop()
            if job.seeds and is_seeded:
                torch.manual_seed(job.seeds[first])
            found += _generate_batch(model, job.part(range(len(job.sources))[first : first + size]))
    return found


def generate_sorted(model: Any, job: GenerationRequest) -> list[list[Hypothesis]]:
    """The same in length-sorted batches."""
    rows = max(job.settings.get(name) or 1 for name in ("num_beams", "num_return_sequences"))
    limits = BatchLimits(job.batch_size or max(_MOST_ROWS // rows, 1), _MOST_TOKENS // rows)
    found: dict[int, list[Hypothesis]] = {}
    for batch in padded_batches([len(source) for source in job.sources], limits):
        part = replace(job.part(batch), batch_size=len(batch))
        found.update(zip(batch, generate(model, part), strict=True))
    return [found[index] for index in range(len(found))]


def generate_within(
    model: Any, job: GenerationRequest, shortlist: Sequence[int]
) -> list[list[Hypothesis]]:
    """With the engine's answers for a shortlist, though all tokens are scored."""

    def hide_others(module: Any, inputs: Any, output: Any) -> None:
        shown = torch.zeros(output.logits.shape[-1], dtype=torch.bool, device=model.device)
        shown[allowed[allowed < len(shown)]] = True
        output.logits.masked_fill_(~shown, -torch.inf)

    forced = [token for name in FORCED_TOKENS for token in token_list(job.settings.get(name))]
    found = []
    with model.register_forward_hook(hide_others):
        for index, source in enumerate(job.sources):
            allowed = torch.tensor([*shortlist, *forced, *source])
            found += generate(model, job.part([index]))
    return found


def score(model: Any, prompt: Prompt, output: Sequence[int]) -> Scores:
    row = partial(torch.tensor, device=model.device)
    read = row([[*prompt.prompt_tokens, *output[:-1]]])
    inputs = {"input_ids": read}
    if model.config.is_encoder_decoder:
        inputs = {"input_ids": row([prompt.source]), "decoder_input_ids": read}
    with torch.no_grad(), without_dropout(model):
        mask = torch.ones_like(inputs["input_ids"])
        logits = model(**inputs, attention_mask=mask).logits[0, -len(output) :].float()
    return Scores(logits.log_softmax(1).gather(1, row(output)[:, None])[:, 0].cpu().numpy())


@contextmanager
def without_dropout(model: Any) -> Iterator[None]:
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    training = [module for module in modules if module.training]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True


def _generate_batch(model: Any, job: GenerationRequest) -> list[list[Hypothesis]]:
    rows = [torch.tensor(source, device=model.device) for source in job.sources]
    with_scores = job.with_scores or bool(job.settings.get("output_scores"))
    settings = {**job.settings, "return_dict_in_generate": True, "output_scores": with_scores}
    continues = not model.config.is_encoder_decoder
    padded = partial(pad_sequence, batch_first=True, padding_side="left" if continues else "right")
    inputs = padded(rows, padding_value=settings.get("pad_token_id") or 0)
    given = inputs.shape[1] if continues else 1
    if (
        settings.get("decoder_attention_mask") is None
        and settings.get("decoder_input_ids") is not None
    ):
        start = settings.get("decoder_start_token_id")
        starts = torch.tensor(
            decoder_inputs(settings["decoder_input_ids"], start, len(rows)), device=model.device
        )
        settings["decoder_input_ids"], given = starts, starts.shape[1]
    own_generate = within_a_patch()(unpatched(model, "generate"))
    output = own_generate(
        input_ids=inputs,
        attention_mask=padded([torch.ones_like(row) for row in rows]),
        **generate_arguments(model, settings),
    )
    ends = token_list(settings.get("eos_token_id"))
    hypotheses = []
    for row, tokens in enumerate(output.sequences.tolist()):
        if len(output.sequences) > 1:  # Only then is there padding.
            length = next((at + 1 for at in range(given, len(tokens)) if tokens[at] in ends), None)
            tokens = tokens[:length]
        score = _score(output, row, tokens) if job.with_scores else 0
        own = len(rows[row * len(rows) // len(output.sequences)]) if continues else given
        hypotheses.append(Hypothesis(tokens[given - own :], score, own))
    each = len(hypotheses) // len(rows)
    return [hypotheses[first : first + each] for first in range(0, len(hypotheses), each)]


def _score(output: Any, row: int, tokens: list[int]) -> float:
    if getattr(output, "sequences_scores", None) is not None:
        return float(output.sequences_scores[row])
    generated = tokens[output.sequences.shape[1] - len(output.scores) :]
    steps = zip(output.scores, generated, strict=False)
    return sum(float(step[row].log_softmax(0)[token]) for step, token in steps) / len(generated)

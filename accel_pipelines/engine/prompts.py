"""A request's inputs as prompts. The kernels check no bounds, so every index is checked here."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from accel_pipelines.common.imports import in_use
from accel_pipelines.engine.audio import LANGUAGE_TO_DETECT, AudioWindow
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.prefix_cache import common_length
from accel_pipelines.engine.request import GenerationRequest, Prompt, decoder_inputs
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.model import Model
from accel_pipelines.models.spec import STRIDE, AudioEncoderSpec

_NO_LIMIT = 2**62


def check_tokens(tokens: Sequence[int], vocabulary: int, positions: int | None) -> None:
    if not 0 < len(tokens) <= (positions or _NO_LIMIT):
        most = f": it reads 1 to {positions}" if positions else ""
        raise ValueError(f"The model cannot read an input of {len(tokens)} tokens{most}.")
    if not 0 <= min(tokens) <= max(tokens) < vocabulary:
        raise ValueError("An input has a token that the model does not know.")


def _random_seeds(count: int) -> list[int]:
    """Where torch is in use, `torch.manual_seed` decides them."""
    if torch := in_use("torch"):
        return torch.randint(2**62, [count]).tolist()
    return [random.getrandbits(62) for _ in range(count)]


def prompts_of(request: GenerationRequest, model: Model, options: SearchOptions) -> list[Prompt]:
    """Raises `UnsupportedError` for one that may outgrow the fixed rotary positions."""
    spec, count, prompts = model.spec, len(request.sources), []
    # One draw for each input, so that neither batches nor threads change what it samples.
    seeds = request.seeds or (_random_seeds(count) if options.do_sample else ())
    starts = request.sources
    if spec.encoder:
        starts = decoder_inputs(options.decoder_input_ids, options.start_token, count)
    for index, (source, prompt_tokens) in enumerate(zip(request.sources, starts, strict=True)):
        if spec.encoder:
            check_tokens(source, spec.encoder.vocabulary, model.positions)
        if prompt_tokens or not spec.encoder:
            known = [0 if request.audio and t == LANGUAGE_TO_DETECT else t for t in prompt_tokens]
            check_tokens(known, spec.decoder.vocabulary, model.positions)
        start, new = len(prompt_tokens) or 1, request.new_tokens
        limit = start + new[index] if new else options.limit_after(start)
        if limit <= start:
            raise ValueError(
                f"An input has {start} tokens, so max_length={limit} leaves no room for a new one. "
                "Raise it, or pass max_new_tokens."
            )
        if spec.rotary_reach and limit > spec.rotary_reach + 1:
            raise UnsupportedError(
                f"the engine has this rope scaling only up to {spec.rotary_reach} positions"
            )
        limit, seed = min(limit, (model.positions or _NO_LIMIT) + 1), seeds[index] if seeds else 0
        prompts.append(Prompt(index, source if spec.encoder else (), limit, seed, prompt_tokens))
    if spec.audio_encoder is None:
        return prompts
    return list(map(partial(_with_audio, spec.audio_encoder), prompts, request.audio))


def check_scored(model: Model, prompt: Prompt, output: Sequence[int]) -> None:
    if model.spec.encoder:
        check_tokens(prompt.source, model.spec.encoder.vocabulary, model.positions)
    room = model.positions and model.positions + 1  # The last token is not read.
    for tokens in prompt.prompt_tokens, output, [*prompt.prompt_tokens, *output]:
        check_tokens(tokens, model.spec.decoder.vocabulary, room)


def _with_audio(encoder: AudioEncoderSpec, prompt: Prompt, window: AudioWindow) -> Prompt:
    expected = encoder.mel_bins, STRIDE * encoder.positions.rows
    if (shape := tuple(window.features.shape)) != expected:
        raise ValueError(f"The model reads (mel bins, frames) of {expected}, not {shape}.")
    return replace(prompt, source=range(encoder.positions.rows), audio=window)


def with_shared_prefixes(prompts: Sequence[Prompt]) -> list[Prompt]:
    """Each notes what it has in common with the one before."""
    return [*prompts[:1]] + [
        replace(prompt, shared=common_length(earlier.prompt_tokens[:-1], prompt.prompt_tokens[:-1]))
        for earlier, prompt in pairwise(prompts)
    ]

"""One call of a model's `generate`, with its padded tensors in and out."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers.utils.generic import TransformersKwargs

from accel_pipelines.common.tasks import TEXT_GENERATION
from accel_pipelines.dropin.accelerators.decoder_forward import TOKEN_TYPES
from accel_pipelines.dropin.accelerators.generate_loop import WITHOUT_CACHE
from accel_pipelines.dropin.accelerators.generation_runners import Seq2SeqRunner
from accel_pipelines.dropin.hf.compat import (
    generate_arguments,
    log_ignored_lengths,
    options_for_generate,
)
from accel_pipelines.dropin.hf.weightless import WeightlessModel
from accel_pipelines.dropin.loading.checkpoint import Checkpoint
from accel_pipelines.dropin.pipelines.records import padded
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.options import CALLBACKS, active_options, needs_generates_loop
from accel_pipelines.engine.request import GenerationRequest, Hypothesis, length_limit, token_list
from accel_pipelines.errors import LengthLimitWarning, suggestion, warn
from accel_pipelines.translate.on_engine.inputs import unpadded
from accel_pipelines.translate.on_engine.options import (
    Options,
    check_settings,
    known_keywords,
    overlay,
)
from accel_pipelines.translate.on_engine.settings import after_padded_rows, call_settings
from accel_pipelines.weights.auto_classes import model_class_for
from accel_pipelines.weights.configs import generation_defaults

_INPUTS = "inputs", "input_ids", "attention_mask", "labels"  # `generate` passes over the last.
# Values out of range that `generate` takes for no option.
_SWITCHED_OFF: dict[str, Callable[[float], bool]] = {
    "top_p": lambda share: share > 1,
    "no_repeat_ngram_size": lambda size: size < 0,
    "encoder_no_repeat_ngram_size": lambda size: size < 0,
}


class _Continuation(NamedTuple):
    sequences: Tensor  # as `generate` returns them
    scores: list[float]  # by sequence, if they were asked for


def runs_own_generate(runner: Seq2SeqRunner) -> bool:
    """Whether `generate` itself runs, on the model's modules or on a decoder's accelerated ones."""
    accelerated = runner.serving({})
    return accelerated is None or (runner.kind == "decoder" and accelerated.engine is None)


def call_generate(runner: Seq2SeqRunner, /, **keywords: Any) -> Any:
    if runs_own_generate(runner):
        return runner.call_generate(runner.serving({}), (), keywords)
    settings, continues = settings_of(runner, keywords), runner.kind == "decoder"
    if (accelerated := runner.serving(settings)) is None:
        return runner.call_generate(None, (), keywords)

    tokens: Any = keywords.get("input_ids" if keywords.get("inputs") is None else "inputs")
    if continues and tokens is None:
        tokens = _start_of(settings)
    mask, engine = _mask_of(tokens, keywords.get("attention_mask"), settings), accelerated.engine
    if lacking := _unserved(tokens, mask, settings, continues, engine):
        runner.fall_back(f"generate is not accelerated with {lacking}")
        return runner.call_generate(None, (), keywords)
    log_ignored_lengths(keywords, settings)
    if engine is not None and looks_into_the_loop(settings, tokens, mask):
        model = runner.engine_model(engine)
        return model.generate(tokens, mask, **generate_arguments(model, settings | WITHOUT_CACHE))
    if continues:
        return continued(runner, [(tokens, mask)], settings)[0].sequences
    found = runner.generate(GenerationRequest(unpadded(tokens, mask), settings))
    return padded([each.tokens for own in found for each in own], settings).to(tokens.device)


def settings_of(runner: Seq2SeqRunner, keywords: Options) -> dict[str, Any]:
    """The options that `generate` would run these keywords with."""
    checkpoint = runner.checkpoint
    options = {name: value for name, value in keywords.items() if name not in _INPUTS}
    if runner.kind != "decoder":
        options.pop("token_type_ids", None)
        config = options.pop("generation_config", None) or checkpoint.generation_config
        return call_settings(
            checkpoint, None, {}, [overlay({"generation_config": config}, options)]
        )
    for name in TOKEN_TYPES if hasattr(checkpoint.config, "text_config") else ():
        if options.get(name) is not None and not options[name].any():  # It marks no image.
            del options[name]
    _check_decoders_keywords(checkpoint, options)
    model = WeightlessModel(checkpoint.model_or_placeholder)
    default_length = {"max_new_tokens": generation_defaults()["max_length"]}
    settings = overlay(default_length, options_for_generate(model, options))
    for name, is_off in _SWITCHED_OFF.items():
        if settings.get(name) is not None and is_off(settings[name]):
            del settings[name]
    check_settings(settings, checkpoint.config.get_text_config().vocab_size)
    return settings


def _check_decoders_keywords(checkpoint: Checkpoint, keywords: Options) -> None:
    """Without loading the model. One in memory may take more, and it checks for itself."""
    if not isinstance(checkpoint.model_or_placeholder, WeightlessModel):
        return
    config = keywords.get("generation_config") or checkpoint.generation_config
    known = {*known_keywords(TEXT_GENERATION), *vars(config), *TransformersKwargs.__annotations__}
    unknown = [name for name, value in keywords.items() if name not in known and value is not None]
    if not unknown or keywords.get("custom_generate") is not None:
        return
    if (own := model_class_for(checkpoint.config)) is None:
        return
    for method in own.generate, own.prepare_inputs_for_generation, own.forward:
        known |= inspect.signature(method).parameters.keys()
    for name in unknown:
        if name not in known:
            raise ValueError(f"Unknown keyword {name!r} for generate.{suggestion(name, known)}")


def looks_into_the_loop(
    settings: Options, tokens: Tensor | None = None, mask: Tensor | None = None
) -> list[str]:
    """The options for which only `generate`'s own loop will do."""
    named = active_options(settings) & {*CALLBACKS, "return_dict_in_generate"}
    is_one = tokens is not None and mask is not None and len(tokens) == 1 and bool(mask.all())
    if named == {"streamer"} and is_one and not needs_generates_loop(settings):
        return []
    return sorted(named)


def continued(
    runner: Seq2SeqRunner,
    batches: Sequence[tuple[Tensor, Tensor | None]],
    settings: Options,
    batch_size: int | None = None,
    with_scores: bool = False,
) -> list[_Continuation]:
    """What a decoder's `generate` gives for each (tokens, mask), from one search of them all."""
    filled = [(ids, mask) if ids.shape[1] else (_start_of(settings), None) for ids, mask in batches]
    sources = [source for ids, mask in filled for source in unpadded(ids, mask)]
    widths = [ids.shape[1] for ids, _ in filled for _ in ids]
    limits = [length_limit(settings, width) - width for width in widths]
    if len(batches) == 1:
        settings = after_padded_rows(settings, widths[0])
    found = runner.generate(GenerationRequest(sources, settings, with_scores, batch_size, limits))
    _warn_if_out_of_positions(runner, found, limits, settings)
    results, each = [], iter(found)
    for ids, _ in filled:
        hypotheses = [own for _ in ids for own in next(each)]
        new = padded([own.new_tokens for own in hypotheses], settings).to(ids.device)
        sequences = torch.cat([ids.repeat_interleave(len(new) // len(ids), dim=0), new], dim=1)
        results.append(_Continuation(sequences, [own.score for own in hypotheses]))
    return results


def _warn_if_out_of_positions(
    runner: Seq2SeqRunner, found: list[list[Hypothesis]], limits: list[int], settings: Options
) -> None:
    positions = getattr(runner.checkpoint.config, "n_positions", 0)
    ends = token_list(settings.get("eos_token_id"))
    for index, (hypotheses, limit) in enumerate(zip(found, limits, strict=True)):
        for own in hypotheses if positions else ():
            is_cut = len(own.tokens) > positions and len(own.new_tokens) < limit
            if is_cut and own.tokens[-1] not in ends:
                message = f"was cut short at the model's {positions} positions"
                warn(f"The output for the input at index {index} {message}.", LengthLimitWarning)


def _start_of(settings: Options) -> Tensor:
    if (token := settings.get("bos_token_id")) is None:
        raise ValueError("An empty prompt needs a bos_token_id to start from.")
    return torch.tensor([[token]])


def _mask_of(tokens: Any, mask: Any, settings: Options) -> Any:
    if mask is not None or tokens is None:
        return mask
    pad = settings.get("pad_token_id")
    is_padding = pad is not None and pad not in token_list(settings.get("eos_token_id"))
    return (tokens != pad).long() if is_padding else torch.ones_like(tokens)


def _unserved(
    tokens: Any, mask: Any, settings: Options, continues: bool, engine: Engine | None
) -> str | None:
    if tokens is None or tokens.ndim != 2 or mask.shape != tokens.shape:
        return "inputs other than tokens and their mask"
    if engine is None:  # Another accelerator regroups the rows.
        by_row = active_options(settings) & {"decoder_input_ids"}
        return ", ".join([*looks_into_the_loop(settings), *by_row])
    if continues and not (mask[:, -1:].all() and (mask.long().diff(dim=1) >= 0).all()):
        return "padding other than on the left"
    reach = engine.model.spec.rotary_reach
    if reach and length_limit(settings, tokens.shape[1]) > reach + 1:
        return f"this rope scaling, which the engine has only up to {reach} positions"
    return None

"""The output layer's first pass against the whole layer, on the states of real greedy outputs.

It is fitted for each model, whether or not packing would keep it. Whisper needs Debian's
asterisk-core-sounds-L-g722, for each of its languages here.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from accel_pipelines.common.arrays import Array
from accel_pipelines.common.recordings import samples_of
from accel_pipelines.dropin.hf.customization import bind_module
from accel_pipelines.engine.audio import AudioWindow
from accel_pipelines.engine.config import EngineConfig
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.first_pass_fitting import (
    SAMPLING,
    SEQUENCES,
    RecordingOutputLayer,
    fitted_output_layer,
    own_states,
    sampled_states,
    would_pay,
)
from accel_pipelines.engine.request import GenerationRequest, Prompt
from accel_pipelines.engine.speech_state import SpeechDecodeState
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.output import OutputLayer, TokenQuery, no_edits
from accel_pipelines.models.builder import build_model
from accel_pipelines.models.model import Model
from accel_pipelines.models.spec import STRIDE
from accel_pipelines.parallel.cores import usable_cores
from benchmarks.corpus import read_articles, read_lines

_LANGUAGES = {"de": "German", "fr": "French", "ro": "Romanian"}
_SPOKEN = "en", "fr", "es", "it", "ru"
_SOUNDS = Path("/usr/share/asterisk/sounds")
_RATE, _ROWS, _NEW_TOKENS, _PROMPT_TOKENS = 16_000, 48, 64, 12


def _requests(model: Any, data: Path, count: int) -> Iterator[tuple[str, GenerationRequest]]:
    """By the language that is written."""
    name, config = model.name_or_path, model.generation_config
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    settings = {
        "max_new_tokens": _NEW_TOKENS, "eos_token_id": config.eos_token_id,
        "decoder_start_token_id": config.decoder_start_token_id,
    }  # fmt: skip
    if model.config.model_type == "whisper":
        extract = transformers.AutoFeatureExtractor.from_pretrained(name)
        for language in _SPOKEN:
            files = sorted(_SOUNDS.glob(f"{language}_*/*.g722"), key=lambda f: -f.stat().st_size)
            clips = [samples_of(str(file), _RATE) for file in files[: count // 2]]
            features = extract(clips, sampling_rate=_RATE, return_tensors="pt").input_features
            tokenizer.set_prefix_tokens(language, "transcribe", False)
            starts, windows = (
                [tokenizer.prefix_tokens] * len(clips),
                list(map(AudioWindow, features)),
            )
            yield language, GenerationRequest(starts, settings, audio=windows)
    elif not model.config.is_encoder_decoder:
        for language in "en", *_LANGUAGES:
            lines = tokenizer(read_lines(data / f"{language}.txt", count // 2)).input_ids
            starts = [own[:_PROMPT_TOKENS] for own in lines]
            yield language, GenerationRequest(starts, settings | {"no_repeat_ngram_size": 3})
    elif model.config.model_type == "bart":
        articles = tokenizer(read_articles(data, count // 2), truncation=True, max_length=200)
        yield "en", GenerationRequest(articles.input_ids, settings | {"forced_bos_token_id": 0})
    else:
        for language, own in _LANGUAGES.items():
            lines = [
                f"translate English to {own}: {each}" for each in read_lines(data / "en.txt", count)
            ]
            yield language, GenerationRequest(tokenizer(lines).input_ids, settings)


def _states_from_noise(model: Model, seed: int) -> Array:
    """Whisper's: many samples for one window."""
    encoder = model.spec.audio_encoder
    assert encoder is not None
    frames = encoder.positions.rows
    noise = np.random.default_rng(seed).normal(0, 0.3, (encoder.mel_bins, STRIDE * frames))
    prompt = Prompt(0, range(frames), 21, seed, [seed], audio=AudioWindow(torch.from_numpy(noise)))
    options = replace(SAMPLING, num_return_sequences=SEQUENCES)
    state_for = partial(SpeechDecodeState, options=options, config=EngineConfig())
    return sampled_states(model, [prompt], options, state_for)


def _best(output: OutputLayer, states: Array, query: TokenQuery) -> tuple[Array, Array, float]:
    """(values, tokens, seconds on one core)"""
    batches, start = np.array_split(states, max(len(states) // _ROWS, 1)), time.perf_counter()
    values, tokens = zip(
        *(output(own).best(query, no_edits(len(own))) for own in batches), strict=True
    )
    return np.concatenate(values), np.concatenate(tokens), time.perf_counter() - start


def measure(name: str, data: Path, count: int) -> None:
    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(name).architectures[0])
    module = kind.from_pretrained(name)
    model = build_model(bind_module(module), CpuKernels("int8"))
    states_for = partial(_states_from_noise if model.audio_encoder else own_states, model)
    fitted, holds = fitted_output_layer(model, usable_cores(), states_for)
    use = ("yes" if holds else "fails the check") if would_pay(model) else "not tried"
    for language, request in _requests(module, data, count):
        recording = RecordingOutputLayer(model.output_layer)
        stepwise = EngineConfig(most_steps=0)
        Engine(replace(model, output_layer=recording), usable_cores(), config=stepwise).generate(
            request
        )
        states, both = np.concatenate(recording.hidden_states), (model.output_layer, fitted)
        is_open = np.concatenate(
            [fitted.first_pass_of(own)[1] for own in np.array_split(states, 20)]
        )
        whole, quick = (_best(each, states, TokenQuery(1)) for each in both)
        (values, tokens, _), (_, picked, _) = (
            _best(each, states, TokenQuery(8, True)) for each in both
        )
        lost = (np.exp(values) * (tokens[:, :, None] != picked[:, None]).all(axis=2)).sum(axis=1)
        print(
            f"| {name} | {use} | {language} | {(whole[1] != quick[1]).sum()} of {len(states):,} "
            f"| {lost.mean():.2%} | {is_open.mean():.1%} | {quick[2] / whole[2]:.2f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", default=["google-t5/t5-small"])
    parser.add_argument("--lines", type=int, default=100)
    arguments = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    print("| Model | Used | Language | Other best token | Probability lost | Whole layer | Time |")
    print("|---" * 7 + "|")
    for name in arguments.models:
        measure(name, arguments.data, arguments.lines)


if __name__ == "__main__":
    main()

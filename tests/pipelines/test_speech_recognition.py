"""Whisper through `pipeline` and `optimize`, against the stock pipeline and live `generate`."""

import functools
import pickle

import numpy as np
import pytest
import torch
import transformers

from accel_pipelines import AccelerationWarning, UnsupportedError, optimize, pipeline
from accel_pipelines.dropin.pipelines.whisper_generate import EngineWhisper
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.speech_state import SpeechDecodeState
from accel_pipelines.kernels.reference.backend import ReferenceKernels
from tests.speech import ASR, RATE, SENTENCES, SHAPES, WHISPER, encoded, sounds, spoken

SHORT = {"max_new_tokens": 12}
GREEDY = {**SHORT, "num_beams": 1}
TIMED = {"return_timestamps": True}
CLIPS, LONG = sounds(1, 4, 2.5), sounds(9, 3, 6)
PROMPT = torch.tensor([50361, 2425, 11, 1002])


@pytest.fixture(scope="module")
def both(whisper_of):
    @functools.cache
    def both(kind):
        name = WHISPER if kind == "real" else whisper_of(kind)
        return pipeline(ASR, name), transformers.pipeline(ASR, name)

    return both


@pytest.fixture
def requests(monkeypatch):
    """Those that reach the engine."""
    seen, generate = [], Engine.generate
    monkeypatch.setattr(Engine, "generate", lambda self, r: seen.append(r) or generate(self, r))
    return seen


@pytest.fixture
def encodings(monkeypatch):
    """For each window that is read into the cache, whether the encoder had to run."""
    seen, encode = [], SpeechDecodeState._encode_window

    def counting(self, prompt, slots):
        seen.append(prompt.audio.encoded is None)
        return encode(self, prompt, slots)

    monkeypatch.setattr(SpeechDecodeState, "_encode_window", counting)
    return seen


def features_of(stock, audio):
    options = {"truncation": False, "padding": "longest", "return_attention_mask": True}
    return stock.feature_extractor(audio, sampling_rate=RATE, return_tensors="pt", **options)


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize(
    "audio, options, generation",
    [
        (CLIPS, {}, SHORT),
        (CLIPS, {"return_language": True, **TIMED}, GREEDY),
        (LONG, TIMED, {**SHORT, "num_beams": 2}),
        (LONG, {"chunk_length_s": 3, "ignore_warning": True, **TIMED}, GREEDY),
    ],
)
def test_each_shape_gives_stocks_results(both, requests, kind, audio, options, generation):
    ours, stock = both(kind)
    found = ours(audio, generate_kwargs=generation, **options)
    assert found == stock(audio, generate_kwargs=generation, **options)
    assert len({each["text"] for each in found}) > 1
    assert len(requests[0].sources) >= len(audio)
    assert ours._runner.checkpoint._model is None


@pytest.mark.parametrize(
    "generation",
    [
        {"language": "french", "task": "translate"},
        {"language": "de", "num_beams": 3, "length_penalty": 2.0},
        {"prompt_ids": PROMPT},
        {"condition_on_prev_tokens": True},
        {"condition_on_prev_tokens": True, "prompt_ids": PROMPT,
         "prompt_condition_type": "all-segments"},
        {"no_repeat_ngram_size": 2, "repetition_penalty": 1.3, "min_new_tokens": 4},
        {"max_new_tokens": None, "max_length": 9},
        {"temperature": (0.0, 1e-4), "compression_ratio_threshold": 0.1},
    ],
    ids=lambda options: "-".join(options),
)  # fmt: skip
def test_options_in_long_form(both, requests, generation):
    ours, stock = both("multilingual")
    options = {**TIMED, "generate_kwargs": GREEDY | generation}
    assert ours(LONG, **options) == stock(LONG, **options)
    assert len(requests) > 1


@pytest.mark.parametrize("kind", ["multilingual", "english"])
@pytest.mark.parametrize(
    "options", [{}, {"num_beams": 3}, {"prompt_ids": PROMPT}, {"temperature": (1e-4,), "top_k": 5}]
)
def test_the_thresholds_meet_stocks_numbers(both, monkeypatch, kind, options):
    ours, stock = both(kind)
    mixin, numbers = transformers.models.whisper.generation_whisper.WhisperGenerationMixin, []

    def need_fallback(self, tokens, outputs, index, processors, *others):
        confidence = self._retrieve_avg_logprobs(outputs[index]["scores"], tokens, others[-1])
        numbers.append([float(confidence), float(processors[0].no_speech_prob[index].log())])
        return decide(self, tokens, outputs, index, processors, *others)

    decide = mixin._need_fallback
    monkeypatch.setattr(mixin, "_need_fallback", need_fallback)
    limits = {"logprob_threshold": -99.0, "no_speech_threshold": 0.6, "temperature": (0.0,)}
    for pipe in ours, stock:
        pipe(LONG[0], generate_kwargs=GREEDY | limits | options, **TIMED)
    found, expected = np.array(numbers).reshape(2, -1, 2)
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_a_window_without_speech_is_skipped_as_in_stock(both):
    ours, stock = both("multilingual")
    limits = {"logprob_threshold": 0.0, "no_speech_threshold": 0.0, "temperature": (0.0, 1.0)}
    found, expected = (pipe(CLIPS, generate_kwargs=GREEDY | limits) for pipe in (ours, stock))
    assert found == expected == [{"text": ""}] * 3


def test_a_window_is_encoded_once_for_its_language_and_all_its_tries(both, encodings):
    ours, _ = both("multilingual")
    encodings.clear()
    options = {"temperature": (0.0, 0.5, 1.0), "logprob_threshold": 0.0, "max_new_tokens": 1}
    ours(CLIPS, generate_kwargs=options | {"num_beams": 1})
    assert encodings == [True] * 3 + [False] * 6


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_a_result_does_not_depend_on_its_batch_or_threads(whisper_of, precision):
    one, many = (
        pipeline(ASR, whisper_of("turbo"), precision=precision, threads=count) for count in (1, 3)
    )
    audio, options = sounds(*[2] * 11, 7), {"generate_kwargs": SHORT, **TIMED}
    assert many(audio, **options) == [one(each, **options) for each in audio]
    assert many.acceleration.precision == precision


def test_the_reference_back_end(both, whisper_of, monkeypatch):
    kernels = ReferenceKernels(torch.float32, torch.device("cpu")), ()
    monkeypatch.setattr(
        "accel_pipelines.dropin.accelerators.engine.kernels_for", lambda *_: kernels
    )
    ours, stock = pipeline(ASR, whisper_of("turbo"), accelerator="torchscript"), both("turbo")[1]
    options = {"generate_kwargs": SHORT, **TIMED}
    assert ours(LONG, **options) == stock(LONG, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"accelerator": "torchscript"},
        {"accelerator": "bettertransformer"},
        pytest.param({"accelerator": "ipex"}, marks=pytest.mark.ipex),
        {"model_kwargs": {"attn_implementation": "eager"}},
    ],
)
def test_ways_to_build_it(both, whisper_of, requests, options):
    ours = pipeline(model=whisper_of("turbo"), fallback=False, generate_kwargs=SHORT, **options)
    assert ours(CLIPS) == both("turbo")[1](CLIPS, generate_kwargs=SHORT)
    assert ours.acceleration.used == options.get("accelerator", "engine") and requests
    assert isinstance(ours, transformers.AutomaticSpeechRecognitionPipeline)


def test_an_accelerator_without_whisper_gives_way_to_the_engine(whisper_of):
    with pytest.warns(AccelerationWarning, match="does not run Whisper"):
        assert pipeline(ASR, whisper_of("turbo"), accelerator="xla").acceleration.used != "none"


def test_a_loaded_model_is_followed_when_it_changes(both, whisper_of, requests):
    stock = transformers.pipeline(ASR, whisper_of("turbo"), generate_kwargs=GREEDY)
    parts = {"tokenizer": stock.tokenizer, "feature_extractor": stock.feature_extractor}
    ours = pipeline(ASR, stock.model, generate_kwargs=GREEDY, **parts)
    before = ours(CLIPS)
    with torch.no_grad():
        stock.model.model.encoder.conv2.weight.neg_()
    assert before != ours(CLIPS) == stock(CLIPS) and requests


def test_it_pickles_and_saves(both, whisper_of, tmp_path):
    ours = pipeline(ASR, whisper_of("turbo"), generate_kwargs=GREEDY)
    expected = ours(CLIPS)
    assert pickle.loads(pickle.dumps(ours))(CLIPS) == expected
    ours.save_pretrained(tmp_path)
    assert transformers.pipeline(ASR, str(tmp_path))(CLIPS, generate_kwargs=GREEDY) == expected


def test_a_stream_is_read_lazily_and_keeps_its_other_keys(both):
    def rows():
        yield from ({"raw": x, "sampling_rate": RATE, "id": i} for i, x in enumerate(CLIPS))
        raise OSError("The source broke.")

    ours, stock = both("multilingual")
    found, expected = (pipe(rows(), generate_kwargs=GREEDY) for pipe in (ours, stock))
    found, expected = iter(found), iter(expected)
    assert [next(found) for _ in CLIPS] == [next(expected) for _ in CLIPS]
    with pytest.raises(OSError, match="broke"):
        next(found)


@pytest.mark.parametrize("size, expected", [(None, [1, 2, 3]), (2, [2, 2, 3])])
def test_a_live_stream_is_not_read_ahead(both, size, expected):
    read = []
    stream = (read.append(each) or each for each in CLIPS)
    results = both("turbo")[0](stream, batch_size=size, generate_kwargs=GREEDY)
    assert [len(read) for _ in results] == expected


def test_a_datasets_results_can_be_read_twice(both):
    ours, _ = both("turbo")
    results = ours(torch.utils.data.Subset(CLIPS, range(3)), generate_kwargs=GREEDY)
    assert list(results) == list(results) == ours(CLIPS, generate_kwargs=GREEDY)
    assert len(results) == 3


def test_its_class_can_be_subclassed_and_built_directly(both, requests):
    ours, stock = both("turbo")

    class Shouting(type(ours)):
        def postprocess(self, outputs, **options):
            return super().postprocess(outputs, **options)["text"].upper()

    parts = {"tokenizer": stock.tokenizer, "feature_extractor": stock.feature_extractor}
    found = Shouting(model=stock.model, **parts)(CLIPS, generate_kwargs=GREEDY)
    assert found == [each["text"].upper() for each in stock(CLIPS, generate_kwargs=GREEDY)]
    assert requests


@pytest.mark.parametrize(
    "kind, audio, options",
    [
        ("multilingual", CLIPS, {"generate_kwargs": GREEDY}),
        ("english", LONG, {"generate_kwargs": {**SHORT, "num_beams": 3}}),
        ("turbo", LONG, {"generate_kwargs": GREEDY, "chunk_length_s": 3, "ignore_warning": True}),
        ("multilingual", LONG, {"generate_kwargs": {**GREEDY, "prompt_ids": PROMPT}}),
    ],
)
def test_word_times_are_stocks(both, requests, kind, audio, options):
    ours, stock = both(kind)
    found = ours(audio, return_timestamps="word", **options)
    assert found == stock(audio, return_timestamps="word", **options)
    assert len({word["timestamp"] for each in found for word in each["chunks"]}) > len(audio)
    assert len(requests[0].sources) >= len(audio) and ours._runner.checkpoint._model is None


def test_word_times_of_a_real_checkpoint_in_each_precision(both):
    sound = np.concatenate([np.zeros(RATE, np.float32), spoken(SENTENCES[1])])
    expected = both("real")[1](sound, return_timestamps="word")
    assert both("real")[0](sound, return_timestamps="word") == expected
    for precision in "int8", "bfloat16":
        found = pipeline(ASR, WHISPER, precision=precision)(sound, return_timestamps="word")
        times = ([word["timestamp"] for word in each["chunks"]] for each in (found, expected))
        np.testing.assert_allclose(*times, atol=0.1)


def test_chunks_without_times_warn_once(both, whisper_of, recwarn):
    ours = pipeline(ASR, whisper_of("turbo"), chunk_length_s=3, ignore_warning=True)
    counts = []
    for options in TIMED, {}, {}:
        ours(CLIPS[0], generate_kwargs=GREEDY, **options)
        counts.append(sum("words are lost" in str(each.message) for each in recwarn))
    assert counts == [0, 1, 1]


def test_what_the_engine_lacks_runs_the_slow_way(both, whisper_of):
    reason = "logits_processor"
    options = {"generate_kwargs": {**GREEDY, reason: [lambda _, scores: -scores]}}
    ours = pipeline(ASR, whisper_of("multilingual"))
    with pytest.warns(AccelerationWarning, match=reason):
        assert ours(CLIPS, **options) == both("multilingual")[1](CLIPS, **options)
    strict = pipeline(ASR, whisper_of("multilingual"), accelerator="torchscript", fallback=False)
    with pytest.raises(UnsupportedError, match=reason):
        strict(CLIPS, **options)


def test_an_error_in_one_input_ends_the_others_cleanly(both):
    ours, _ = both("multilingual")
    with pytest.raises(ValueError, match="return_timestamps=True"):
        ours([CLIPS[0], LONG[0]], generate_kwargs=GREEDY)
    assert torch.is_grad_enabled() and ours(CLIPS[0], generate_kwargs=GREEDY)["text"]


@pytest.mark.parametrize("audio, options", [(sounds(4, 4), {"num_beams": 2}), (LONG, TIMED)])
def test_optimize_gives_generates_own_batch(both, requests, audio, options):
    stock = both("multilingual")[1]
    inputs = {**features_of(stock, audio), **GREEDY, **options}
    fast = optimize(stock.model, fallback=False)
    assert torch.equal(fast.generate(**inputs), stock.model.generate(**inputs)) and requests


def test_optimize_leaves_scores_to_the_model(both):
    stock = both("multilingual")[1]
    inputs = {**features_of(stock, sounds(4)), **GREEDY, "return_dict_in_generate": True}
    with pytest.warns(AccelerationWarning, match="return_dict_in_generate"):
        found = optimize(stock.model).generate(**inputs, output_scores=True)
    assert found.scores[0].shape == (1, stock.model.config.vocab_size)


def test_features_of_another_shape_are_refused(both):
    ours, _ = both("turbo")
    model = EngineWhisper(ours._runner.checkpoint.model_or_placeholder, ours._runner.generate)
    with pytest.raises(ValueError, match=r"\(128, 400\), not \(80, 400\)"):
        model.generate(torch.zeros(1, 80, 400))


def test_a_real_checkpoint_on_files(both, tmp_path):
    ours, stock = both("real")
    (tmp_path / "a.flac").write_bytes(encoded(spoken(SENTENCES[0]), "flac", "flac"))
    french = spoken("Bonjour à tous, je suis très content de vous voir aujourd'hui.", "fr")
    audio = [spoken(SENTENCES[1]), french]
    assert ours(audio, **TIMED) == stock(audio, **TIMED)
    fast = pipeline(ASR, WHISPER, precision="int8")
    files = [str(tmp_path / "a.flac"), tmp_path / "a.flac", encoded(spoken(SENTENCES[1]))]
    texts = [each["text"] for each in fast(files)]
    assert "to the park" in texts[0] and texts[0] == texts[1] and "tomorrow morning" in texts[2]


@pytest.mark.full
@pytest.mark.parametrize("name", ["openai/whisper-base", "openai/whisper-small"])
def test_larger_checkpoints_in_long_form(name):
    audio = np.concatenate([spoken(each) for each in SENTENCES * 3])
    ours, stock = (make(ASR, name) for make in (pipeline, transformers.pipeline))
    assert ours(audio, **TIMED) == stock(audio, **TIMED)

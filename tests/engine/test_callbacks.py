"""Callers who look into `generate`'s loop see what they do in transformers, with or without an
encoder."""

import functools
import threading

import pytest
import torch
import transformers

from accel_pipelines import AccelerationWarning, optimize, pipeline
from tests.reference import assert_matches_generate, generated, tokens_of
from tests.tiny_decoders import prompts

TEXTS, SHORT = prompts(4), {"max_new_tokens": 12, "do_sample": False}
each_kind = pytest.mark.parametrize("family", ["bart", "qwen3"])


class Recorder(transformers.StoppingCriteria, transformers.LogitsProcessor):
    """Serves as any callback, and notes what it is shown."""

    def __init__(self):
        self.seen = []

    def put(self, tokens):
        self.seen.append(tokens.tolist())

    def end(self):
        self.seen.append("end")

    def allowed(self, index, tokens):
        self.seen.append((index, tokens.tolist()))
        return list(range(2, 340, 1 + (index + len(tokens)) % 3))

    def stops(self, tokens, scores):
        self.seen.append(tokens.tolist())
        return tokens[:, -1] % 7 == 0

    def edits(self, tokens, scores):
        self.seen.append(tokens.tolist())
        return scores - (torch.arange(scores.shape[1]) % len(self.seen) == 0).float()

    def as_option(self, name):
        value = {"streamer": self, "prefix_allowed_tokens_fn": self.allowed}.get(name)
        return {name: value or [self.stops if name == "stopping_criteria" else self.edits]}


CALLBACKS = ["streamer", "stopping_criteria", "prefix_allowed_tokens_fn", "logits_processor"]


@pytest.fixture
def forbid_modules(monkeypatch):
    return lambda: monkeypatch.setattr(torch.nn.Linear, "forward", None)


@pytest.mark.parametrize("name", CALLBACKS)
@each_kind
def test_optimized_generate_shows_a_callback_its_batch(family, name, load, forbid_modules):
    model, tokenizer = load(family)
    cases = [(TEXTS[:1], 1), (TEXTS, 1), *[(TEXTS, 3)] * (name != "streamer")]

    def run(own):
        for texts, beams in cases:
            inputs, recorder = tokenizer(texts, padding=True, return_tensors="pt"), Recorder()
            tokens = own.generate(**inputs, num_beams=beams, **recorder.as_option(name), **SHORT)
            yield tokens.tolist(), recorder.seen

    expected, fast = list(run(model)), optimize(model, fallback=False)
    forbid_modules()
    assert list(run(fast)) == expected and all(seen for _, seen in expected)
    assert not fast.acceleration.notes


@pytest.mark.parametrize("name", CALLBACKS)
@pytest.mark.parametrize(("task", "family"), [("text2text-generation", "bart"), (None, "qwen3")])
def test_a_pipeline_shows_a_callback_each_input(
    task, family, name, folder_of, load, forbid_modules
):
    (model, tokenizer), ours, theirs = load(family), Recorder(), Recorder()
    options = {"num_beams": 1 if name == "streamer" else 2, **SHORT}
    expected = [
        model.generate(**tokenizer(text, return_tensors="pt"), **theirs.as_option(name), **options)
        for text in TEXTS
    ]
    pipe = pipeline(task, folder_of(family), fallback=False)
    forbid_modules()
    found = pipe(TEXTS, return_tensors=True, **ours.as_option(name), **options)
    found = tokens_of(found) if task else [own["generated_token_ids"] for [own] in found]
    assert found == [each[0].tolist() for each in expected] and ours.seen == theirs.seen
    assert not pipe.acceleration.notes


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_beams": 3, "num_return_sequences": 2},
        {"do_sample": True, "num_return_sequences": 2},
    ],
)
@each_kind
def test_the_returned_dict_and_its_scores(family, options, load, forbid_modules):
    model, tokenizer = load(family)
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt")
    options = SHORT | options | {"return_dict_in_generate": True, "output_scores": True}
    torch.manual_seed(0)
    expected, fast = model.generate(**inputs, **options), optimize(model, fallback=False)
    forbid_modules()
    torch.manual_seed(0)
    found = fast.generate(**inputs, **options)
    assert type(found) is type(expected)
    for name in {"sequences", "scores", "sequences_scores", "beam_indices"} & expected.keys():
        torch.testing.assert_close(found[name], expected[name], atol=2e-4, rtol=1e-4)


def test_text_arrives_in_another_thread_while_it_is_written(folder_of):
    pipe = pipeline("text-generation", folder_of("llama"), return_full_text=False)
    streamer = transformers.TextIteratorStreamer(pipe.tokenizer, True, 60, skip_special_tokens=True)
    torch.manual_seed(0)
    [expected] = pipe(TEXTS[0], max_new_tokens=12)
    torch.manual_seed(0)
    keywords = {"streamer": streamer, "max_new_tokens": 12}
    threading.Thread(target=pipe, args=TEXTS[:1], kwargs=keywords).start()
    assert "".join(streamer) == expected["generated_text"] != ""


@pytest.mark.parametrize("accelerator", ["auto", "none"])
@pytest.mark.parametrize("family", ["t5", "mbart"])
def test_decoder_input_ids(family, accelerator, folder_of, load):
    pipe = pipeline(
        "text2text-generation", folder_of(family), accelerator=accelerator, fallback=False
    )
    (model, tokenizer), start = load(family), pipe.generation_config.decoder_start_token_id
    for beams, given in (1, [[7, 9]]), (3, [[start, *range(5, 25)]]):
        options = {"num_beams": beams, "decoder_input_ids": torch.tensor(given), **SHORT}
        options |= {"min_new_tokens": 3, "begin_suppress_tokens": list(range(5, 15))}
        expected = [generated(model, tokenizer, text, **options)[0][0] for text in TEXTS]
        assert tokens_of(pipe(TEXTS, return_tensors=True, **options)) == expected
        inputs = tokenizer(TEXTS, padding=True, return_tensors="pt")
        options["decoder_input_ids"] = torch.randint(5, 40, [len(TEXTS), 3])
        rows = zip(TEXTS, options["decoder_input_ids"], strict=True)
        own = [(text, options | {"decoder_input_ids": row[None]}) for text, row in rows]
        expected = [generated(model, tokenizer, text, **each)[0][0] for text, each in own]
        assert tokens_of(pipe(TEXTS, return_tensors=True, **options)) == expected
        fast = optimize(model, accelerator, fallback=False)
        assert fast.generate(**inputs, **options).equal(model.generate(**inputs, **options))


@pytest.mark.parametrize("beams", [1, 3])
def test_stop_strings_behind_an_encoder(beams, folder_of, load):
    pipe, (model, tokenizer) = (
        pipeline("summarization", folder_of("bart"), fallback=False),
        load("bart"),
    )
    options = {"num_beams": beams, "return_tensors": True, **SHORT}
    stops = {"stopping_criteria": [transformers.StopStringCriteria(tokenizer, ["e", "ow"])]}
    found = tokens_of(pipe(TEXTS, stop_strings=["e", "ow"], **options))
    assert found != tokens_of(pipe(TEXTS, **options))
    assert found == [
        generated(model, tokenizer, text, num_beams=beams, **stops, **SHORT)[0][0] for text in TEXTS
    ]


def test_what_a_decoder_cannot_be_asked_on_the_engine_only_warns(load):
    model, tokenizer = load("gpt2")
    fast, left = (
        optimize(model, fallback=False),
        tokenizer(TEXTS, padding=True, return_tensors="pt"),
    )
    right = tokenizer(TEXTS, padding=True, padding_side="right", return_tensors="pt")
    for reason, inputs in {
        "on the left": right,
        "token_type_ids": {**left, "token_type_ids": left.attention_mask},
        "inputs_embeds": {"inputs_embeds": model.transformer.wte(left.input_ids[:1])},
    }.items():
        with pytest.warns(AccelerationWarning, match=reason):
            assert fast.generate(**inputs, **SHORT).equal(model.generate(**inputs, **SHORT))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_length": 20},
        {"max_length": 40, "min_length": 30, "num_beams": 2, "num_return_sequences": 2},
        {"max_new_tokens": 30, "eos_token_id": None},
        {"eos_token_id": -1, "suppress_tokens": [10**6], "no_repeat_ngram_size": -1},
        {"generation_config": transformers.GenerationConfig(max_new_tokens=5, eos_token_id=2)},
    ],
)
def test_a_decoders_lengths_count_as_in_generate(options, load, forbid_modules):
    model, tokenizer = load("llama")
    calls = [tokenizer(TEXTS, padding=True, return_tensors="pt"), {}]
    expected, fast = [model.generate(**each, **options) for each in calls], optimize(model)
    forbid_modules()
    for inputs, tokens in zip(calls, expected, strict=True):
        assert fast.generate(**inputs, **options).tolist() == tokens.tolist()
    with pytest.raises(ValueError, match="max_length"):
        fast.generate(**calls[0], max_length=3)


def test_a_processor_of_transformers_own_replaces_the_options(folder_of, load):
    options = {"min_length": 14, "logits_processor": [transformers.MinLengthLogitsProcessor(2, 2)]}
    pipe = pipeline("text2text-generation", folder_of("bart"), fallback=False)
    assert_matches_generate(pipe, load("bart")[0], TEXTS, num_beams=2, **options, **SHORT)


@each_kind
def test_a_wrapped_or_overridden_generate(family, load):
    model, tokenizer = load(family)
    tokens = tokenizer(TEXTS[0], return_tensors="pt").input_ids
    fast, expected = optimize(model), model.generate(tokens, **SHORT)
    fast.generate = functools.partial(fast.generate, **SHORT)
    with pytest.warns(AccelerationWarning, match="max_time"):
        assert fast.generate(tokens, max_time=99.0).equal(expected)

    class Passing(type(model)):
        def generate(self, *args, **kwargs):
            return super().generate(*args, **kwargs)

    model.__class__ = Passing
    with pytest.warns(AccelerationWarning, match="Passing"):
        assert optimize(model).generate(tokens, **SHORT).equal(expected)


@torch.inference_mode()
def test_a_callback_runs_in_the_callers_mode(folder_of):
    calls = torch.zeros(1)
    options = {"min_new_tokens": 12, "logits_processor": [lambda _, x: x + 0 * calls.add_(1)]}
    pipeline("text-generation", folder_of("llama"))(TEXTS[0], **options, **SHORT)
    assert calls == 12

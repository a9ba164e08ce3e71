"""The engine against live `generate`, for every family and option."""

import collections
import random

import pytest
import torch
import transformers

from accel_pipelines import pipeline
from accel_pipelines.dropin.hf.customization import bind_module
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.request import GenerationRequest
from accel_pipelines.kernels.reference.backend import ReferenceKernels
from accel_pipelines.models.builder import build_model
from tests.reference import assert_matches_generate, generated, tokens_of
from tests.tiny import FAMILIES, sentences

TEXTS = [*sentences(7, longest=14), "", "far <pad> horse"]


@pytest.fixture
def back_end(request, monkeypatch):
    """With "device", the CPU runs what a GPU would."""
    if getattr(request, "param", "host") == "device":
        monkeypatch.setattr(
            "accel_pipelines.dropin.accelerators.engine.kernels_for",
            lambda precision, device, *_: (ReferenceKernels(getattr(torch, precision), device), ()),
        )


each_back_end = pytest.mark.parametrize("back_end", ["host", "device"], indirect=True)
on_a_device = pytest.mark.parametrize("back_end", ["device"], indirect=True)


@pytest.fixture
def engine(folder_of, back_end):
    def engine(family, **options):
        return pipeline("text2text-generation", folder_of(family), fallback=False, **options)

    return engine


@pytest.mark.parametrize("family", FAMILIES)
def test_family(family, engine, load):
    pipe, (model, _) = engine(family), load(family)
    assert pipe.acceleration.used == "engine"
    outputs = tokens_of(pipe(sentences(20), return_tensors=True, max_new_tokens=30))
    assert len(set(map(tuple, outputs))) >= 10, "the model is too dull to prove anything"
    assert len(set(map(len, outputs))) >= 3
    for beams in 1, 4:
        assert_matches_generate(pipe, model, TEXTS, num_beams=beams, max_new_tokens=30)


def random_options(choose, common, end):
    """`common` holds tokens that the model likes to write, so that bans bite."""
    beams = choose.choice([1, 1, 2, 3, 5])
    candidates = {
        "repetition_penalty": choose.choice([0.7, 1.6]),
        "no_repeat_ngram_size": choose.randint(1, 3),
        "bad_words_ids": [common[:1], common[1:3], common[2:0:-1], [end], [common[3]] * 2],
        "suppress_tokens": common[4:6],
        "forced_bos_token_id": common[6],
        "forced_eos_token_id": choose.choice([end, None]),
        "eos_token_id": [end, common[7]],
        "begin_suppress_tokens": common[:3],
        "sequence_bias": [[common[1:2], 1.5], [common[:2], -3.0], [common[2:4], 4.0]],
        "encoder_no_repeat_ngram_size": choose.randint(1, 3),
        "renormalize_logits": True,
        choose.choice(["min_length", "min_new_tokens"]): choose.randint(2, 6),
    }
    if beams > 1:
        candidates |= {
            "length_penalty": choose.choice([-1.0, 0.0, 0.6, 2.0]),
            "early_stopping": choose.choice([True, "never"]),
            "num_return_sequences": choose.randint(2, beams),
        }
    options = {name: value for name, value in candidates.items() if choose.random() < 0.35}
    limit = choose.choice(["max_length", "max_new_tokens"])
    return {**options, "num_beams": beams, limit: choose.choice([8, 12, 24])}


def common_tokens(pipe):
    outputs = tokens_of(pipe(sentences(30), return_tensors=True, max_new_tokens=20))
    counts = collections.Counter(token for tokens in outputs for token in tokens[2:-1])
    return [token for token, _ in counts.most_common(8)]


@pytest.mark.parametrize(
    ("family", "back_end"),
    [*((family, "host") for family in FAMILIES), ("t5", "device"), ("mbart", "device")],
    indirect=["back_end"],
)
def test_random_mixes_of_options(family, engine, load):
    pipe, (model, tokenizer) = engine(family), load(family)
    choose, common = random.Random(family), common_tokens(pipe)
    for round_ in range(20):
        options = random_options(choose, common, tokenizer.eos_token_id)
        assert_matches_generate(pipe, model, sentences(3, round_), **options)


@pytest.mark.parametrize("early_stopping", [True, False, "never"])
@pytest.mark.parametrize("length_penalty", [0.0, 1.0, 2.5])
def test_stopping_rules(early_stopping, length_penalty, engine, load):
    assert_matches_generate(
        engine("flan"), load("flan")[0], TEXTS, num_beams=3, num_return_sequences=3, max_length=25,
        early_stopping=early_stopping, length_penalty=length_penalty,
    )  # fmt: skip


@each_back_end
def test_bad_word_that_begins_with_the_start_token(engine, load):
    pipe = engine("t5")
    [tokens] = tokens_of(pipe(TEXTS[:1], num_beams=1, return_tensors=True))
    options = {"num_beams": 1, "max_length": 20, "bad_words_ids": [tokens[:2]]}
    assert_matches_generate(pipe, load("t5")[0], TEXTS[:1], **options)


@pytest.mark.parametrize("beams", [1, 3])
def test_several_forced_end_tokens_score_as_in_generate(beams, engine, load):
    """They tie, so only the score is fixed."""
    options = {"num_beams": beams, "max_length": 4, "forced_eos_token_id": [1, 21]}
    [found] = engine("t5")(TEXTS[0], return_scores=True, **options)
    [(_, score)] = generated(*load("t5"), TEXTS[0], **options)
    assert found["score"] == pytest.approx(score, abs=1e-4)


class BanByCallCount(transformers.LogitsProcessor):
    """Keeps state and depends on the rows that it is shown."""

    def __init__(self):
        self.calls = 0

    def __call__(self, input_ids, scores):
        self.calls += 1
        if self.calls % 3 == 0:
            scores[-1, scores[-1].argmax()] = -torch.inf
        return scores


@pytest.mark.parametrize("beams", [1, 3])
@each_back_end
def test_a_callers_processor_sees_what_it_sees_in_generate(beams, engine, load):
    options = {"num_beams": beams, "max_length": 15, "repetition_penalty": 1.2}
    ours, theirs = BanByCallCount(), BanByCallCount()
    found = engine("bart")(TEXTS, logits_processor=[ours], return_tensors=True, **options)
    model, tokenizer = load("bart")
    expected = [
        generated(model, tokenizer, text, logits_processor=[theirs], **options)[0][0]
        for text in TEXTS
    ]
    assert tokens_of(found) == expected
    assert ours.calls == theirs.calls


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize("family", ["flan", "bart"])
def test_scores_do_not_depend_on_neighbours_batch_size_or_threads(family, precision, engine):
    texts = sentences(40, longest=30)
    one, three = (engine(family, precision=precision, threads=count) for count in (1, 3))
    for beams in 1, 4:
        options = {"num_beams": beams, "return_scores": True, "max_new_tokens": 20}
        together = one(texts, **options)
        assert three(texts[::-1], batch_size=7, **options) == together[::-1]
        assert [three(text, **options)[0] for text in texts[:6]] == together[:6]


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
@pytest.mark.parametrize("family", FAMILIES)
def test_lower_precisions_are_close_but_really_used(family, precision, engine):
    options = {"num_beams": 1, "return_scores": True, "max_new_tokens": 6}
    exact, lowered = (
        engine(family, precision=p)(sentences(40), **options) for p in (None, precision)
    )
    same = [
        abs(a["score"] - b["score"])
        for a, b in zip(exact, lowered, strict=True)
        if a["generated_text"] == b["generated_text"]
    ]
    assert len(same) >= 30
    assert 1e-5 < max(same) < 0.15


@pytest.mark.parametrize(
    "options",
    [
        {"num_beams": 1, "temperature": 1.5, "top_k": 4},
        {"num_beams": 1, "temperature": 0.7, "top_k": 0, "top_p": 0.7},
        {"num_beams": 1, "temperature": 1.2, "top_k": 0, "min_p": 0.5},
        {"num_beams": 2, "temperature": 2.0, "top_k": 5},
    ],
)
@each_back_end
@pytest.mark.version_independent  # It is too slow to run twice.
def test_sampling_has_generates_distribution(options, engine, load):
    options = {**options, "do_sample": True, "max_new_tokens": 2}
    model, tokenizer = load("flan")
    texts = [TEXTS[0]] * 12_000
    torch.manual_seed(0)
    ours = tokens_of(engine("flan")(texts, return_tensors=True, **options))
    theirs = model.generate(**tokenizer(texts, return_tensors="pt"), **options).tolist()
    ours, theirs = (collections.Counter(map(tuple, outputs)) for outputs in (ours, theirs))
    assert 2 < len(theirs) < 65  # With more outcomes, chance alone would reach the bound.
    assert sum(abs(ours[key] - theirs[key]) for key in ours | theirs) / 2 / len(texts) < 0.05


@pytest.mark.parametrize("beams", [1, 3])
@each_back_end
def test_sampling_is_seeded_with_a_stream_for_each_input(beams, engine):
    texts = [TEXTS[0]] * 12
    options = {"do_sample": True, "num_beams": beams, "num_return_sequences": 2, "temperature": 3.0}

    def sample(seed, inputs, threads, **more):
        pipe = engine("t5", threads=threads, max_new_tokens=8)
        transformers.set_seed(seed)
        return list(pipe(inputs, **options, **more))

    first = sample(1, texts, 1)
    assert sample(1, texts, 3, batch_size=5) == first
    assert sample(1, iter(texts), 2) == first
    assert sample(2, texts, 1) != first
    assert len({str(result) for result in first}) > 6


def test_unscripted_modules_give_the_same_bits(engine):
    plain = engine("mbart", accelerator_options={"jit": False})
    assert "unscripted" in plain.acceleration.notes[0]
    options = {"return_scores": True, "max_new_tokens": 20}
    assert plain(TEXTS, **options) == engine("mbart", accelerator="torchscript")(TEXTS, **options)


@each_back_end
def test_rules_that_leave_one_way_still_give_every_sequence_asked_for(engine):
    options = {"num_beams": 3, "num_return_sequences": 3, "return_tensors": True}
    pipe = engine("t5")
    results = pipe("far", forced_bos_token_id=pipe.tokenizer.eos_token_id, **options)
    assert len(results) == 3
    assert tokens_of(results)[0][:2] == [0, pipe.tokenizer.eos_token_id]


@on_a_device
@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("sampled", [False, True])
def test_a_device_sends_the_host_no_whole_logits(beams, sampled, engine, monkeypatch):
    pipe, sizes = engine("bart"), []
    for name in "numpy", "tolist":
        fetch = getattr(torch.Tensor, name)
        monkeypatch.setattr(torch.Tensor, name, lambda x, f=fetch: sizes.append(x.numel()) or f(x))
    options = {
        "num_beams": beams, "no_repeat_ngram_size": 3, "repetition_penalty": 1.2,
        "bad_words_ids": [[7, 8]], **({"do_sample": True, "top_k": 0} if sampled else {}),
    }  # fmt: skip
    pipe(TEXTS[0], min_new_tokens=8, max_new_tokens=8, return_scores=True, **options)
    assert len(sizes) >= 8 and max(sizes) <= 8 * beams < len(pipe.tokenizer) / 10


@on_a_device
@pytest.mark.parametrize(
    "options", [{"num_beams": 1}, {"num_beams": 2}, {"logits_processor": [lambda ids, x: x]}]
)
def test_a_score_that_overflows_float16_is_an_error(options, load, back_end):
    model, _ = load("bart")
    model.final_logits_bias[0, 9] = 1e5
    built = build_model(bind_module(model), ReferenceKernels(torch.float16, torch.device("cpu")))
    job = GenerationRequest([[5, 6, 2]], {"decoder_start_token_id": 2, "max_length": 5, **options})
    with pytest.raises(FloatingPointError, match="not finite"):
        Engine(built, 1).generate(job)


@each_back_end
def test_the_lowest_token_wins_a_greedy_tie(load, back_end):
    model, tokenizer = load("flan")
    model.lm_head.weight = torch.nn.Parameter(torch.zeros_like(model.lm_head.weight))
    pipe = pipeline("text2text-generation", model, tokenizer=tokenizer, fallback=False)
    options = {"num_beams": 1, "max_length": 3, "suppress_tokens": [0, 1], "return_tensors": True}
    assert tokens_of(pipe(["far"], **options)) == [[0, 2, 2]]

"""Inputs, outputs and settings of the three text-to-text tasks."""

import itertools
import warnings

import datasets
import pytest
import torch
import transformers
from transformers.pipelines.pt_utils import KeyDataset

from accel_pipelines import LengthLimitWarning, pipeline
from tests.reference import generated_text, texts_of, tokens_of
from tests.tiny import sentences

TEXTS = sentences(8)


@pytest.fixture(scope="module")
def pipe(folder_of):
    return pipeline("translation_en_to_de", folder_of("t5"), fallback=False)


def output_length(pipe, **options):
    """The length of an output that is not allowed to end."""
    ends = [pipe.tokenizer.eos_token_id]
    return len(tokens_of(pipe("far", suppress_tokens=ends, return_tensors=True, **options))[0])


def test_keys_and_nesting(pipe, folder_of):
    [one] = pipe(TEXTS[0])
    assert list(one) == ["translation_text"]
    assert pipe(TEXTS)[0] == pipe(tuple(TEXTS))[0] == one
    assert [len(each) for each in pipe(TEXTS[:2], num_return_sequences=3)] == [3, 3]
    assert len(pipe(TEXTS[0], num_return_sequences=3)) == 3
    assert list(pipe("far", return_tensors=True, return_scores=True)[0]) == [
        "translation_token_ids",
        "score",
    ]
    assert list(pipeline("summarization", folder_of("t5"))("far")[0]) == ["summary_text"]
    assert pipe.postprocess(pipe.forward(pipe.preprocess(TEXTS[0]))) == [one]


def test_datasets(pipe):
    table, expected = datasets.Dataset.from_dict({"text": TEXTS}), pipe(TEXTS)
    results = pipe(KeyDataset(table, "text"), batch_size=3)
    assert len(results) == len(TEXTS)
    assert list(results) == [[record] for record in expected]
    assert pipe(table["text"]) == pipe(table.to_pandas()["text"]) == expected
    for whole in table.to_pandas(), table.to_dict(), table:
        with pytest.raises(TypeError, match="column"):
            pipe(whole)


def test_a_generator_is_read_lazily(pipe):
    read = itertools.count()
    results = pipe(TEXTS[index % 8] for index in read)
    assert list(itertools.islice(results, 8)) == [[record] for record in pipe(TEXTS)]
    assert next(read) < 32


def test_results_before_a_bad_input_still_arrive(pipe):
    results = pipe(iter([*TEXTS, None]))
    assert len(list(itertools.islice(results, 8))) == 8
    with pytest.raises(TypeError, match="index 8"):
        next(results)


def test_task_prefixes_and_settings_serve_every_pipeline_on_a_model(load):
    model, tokenizer = load("t5")
    for task, prefix, options in 2 * [
        ("translation_en_to_de", "river ", {"num_beams": 4, "early_stopping": True}),
        ("translation_en_to_fr", "stone ", {"num_beams": 2}),
        ("summarization", "light ", {"num_beams": 4, "min_length": 6, "no_repeat_ngram_size": 2}),
        ("text2text-generation", "", {"num_beams": 4}),
    ]:
        assert texts_of(pipeline(task, model, tokenizer=tokenizer)(TEXTS, max_length=20)) == [
            generated_text(model, tokenizer, prefix + text, max_length=20, **options)
            for text in TEXTS
        ]


@pytest.mark.parametrize("accelerator", ["torchscript", "none"])
def test_which_length_limit_wins(accelerator, load):
    model, tokenizer = load("t5")

    def build(task, **options):
        options |= {"accelerator": accelerator, "num_beams": 1}
        return pipeline(task, model, tokenizer=tokenizer, **options)

    assert output_length(build("text2text-generation")) == 257
    assert output_length(build("translation_en_to_de")) == 300
    assert output_length(build("translation_en_to_de"), max_length=20) == 20
    assert output_length(build("translation_en_to_de", max_length=9)) == 9
    assert output_length(build("translation_en_to_de", max_new_tokens=5), max_length=11) == 11
    assert output_length(build("translation_en_to_de", max_length=11), max_new_tokens=5) == 6
    model.generation_config.max_length = 13
    edited = build("text2text-generation")
    assert output_length(edited) == 13
    edited.generation_config.max_new_tokens = 3
    assert output_length(edited) == 4
    assert output_length(edited, generation_config=transformers.GenerationConfig(max_length=7)) == 7


def test_arguments_beat_the_tasks_settings(folder_of):
    pipe = pipeline("translation_en_to_fr", folder_of("t5"), num_beams=3)
    assert len(pipe("far", num_return_sequences=3)) == 3


def test_the_prefix_can_be_edited(folder_of):
    pipe, plain = (pipeline(task, folder_of("t5")) for task in ("summarization", "summarization"))
    assert pipe.prefix == "light "
    pipe.prefix = "light horse "
    assert pipe("far", return_scores=True) == plain("horse far", return_scores=True)


def test_stop_sequence(pipe):
    tokens = tokens_of(pipe("far", num_beams=1, return_tensors=True))[0]
    stop = pipe.tokenizer.decode(tokens[1:2])
    assert tokens_of(pipe("far", num_beams=1, return_tensors=True, stop_sequence=stop)) == [
        tokens[:2]
    ]


def test_save_pretrained_writes_an_ordinary_checkpoint(pipe, tmp_path):
    pipe.save_pretrained(tmp_path)
    assert pipeline(pipe.task, tmp_path, accelerator="none")(TEXTS) == pipe(TEXTS)


def test_empty_input(pipe):
    assert pipe([]) == list(pipe(iter([]))) == []
    assert pipe(["", "far"])[0] == pipe("")[0]


@pytest.mark.parametrize("bad", [None, 3, float("nan"), ["far"], b"far", "\ud800"])
def test_a_bad_item_is_named_by_its_index(bad, pipe):
    with pytest.raises((TypeError, ValueError), match="index 2"):
        pipe(["far", "far", bad])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_lenght": 5}, "Did you mean 'max_length'"),
        ({"num_return_sequences": 5}, "at least as many beams"),
        ({"do_sample": True, "temperature": 0}, "temperature must be"),
        ({"forced_bos_token_id": 10**6}, "forced_bos_token_id has"),
        ({"bad_words_ids": [3]}, "list of lists"),
    ],
)
def test_bad_keywords(options, message, pipe):
    with pytest.raises(ValueError, match=message):
        pipe("far", **options)


@pytest.mark.parametrize(("family", "limit"), [("t5", 4096), ("marian", 300), ("m2m100", 300)])
def test_long_input(family, limit, folder_of):
    pipe = pipeline("text2text-generation", folder_of(family), max_new_tokens=3, return_scores=True)
    tokenizer = pipe.tokenizer
    each, ends = len(tokenizer.tokenize("far")), len(tokenizer("").input_ids)
    fitting = " ".join(["far"] * ((limit - ends) // each))
    assert pipe(fitting)
    for text in fitting + " far", "far " * 2_500_000:
        with pytest.raises(ValueError, match=f"index 1 .* {limit} tokens.*truncation=True"):
            pipe(["far", text])
    assert pipe("far " * 2_500_000, truncation=True) == pipe(fitting * 2, truncation=True)


def test_a_huge_text_is_not_tokenized_whole(pipe, monkeypatch):
    sizes, tokenize = [], type(pipe.tokenizer).__call__

    def counting(self, texts, **options):
        sizes.append(len(texts[0]))
        return tokenize(self, texts, **options)

    monkeypatch.setattr(type(pipe.tokenizer), "__call__", counting)
    for text in "far ", "中", " ":
        with pytest.raises(ValueError, match="too long"):
            pipe(text * 2_500_000)
    assert pipe("far " * 2_500_000, truncation=True, max_new_tokens=2)
    assert 0 < sum(sizes) < 500_000


def test_a_token_that_the_model_lacks(folder_of):
    pipe = pipeline("text2text-generation", folder_of("bart"))
    pipe.tokenizer.add_tokens(["<new>"])
    with pytest.raises(ValueError, match=r"index 1 .*'<new>'"):
        pipe(["far", "far <new>"])


@pytest.mark.parametrize("accelerator", ["torchscript", "none"])
@pytest.mark.parametrize("family", ["flan", "marian"])
def test_an_output_that_hit_its_limit_draws_a_warning(family, accelerator, folder_of):
    pipe = pipeline("text2text-generation", folder_of(family), accelerator=accelerator)
    with pytest.warns(LengthLimitWarning, match="index 0, 1 hit") as caught:
        pipe(TEXTS[:2], min_length=9, max_length=9)
    assert caught[-1].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error", LengthLimitWarning)
        pipe("far")


def test_output_stops_at_the_models_positions(folder_of):
    pipe = pipeline("text2text-generation", folder_of("m2m100"))
    with pytest.warns(LengthLimitWarning):
        assert output_length(pipe, max_new_tokens=5000, num_beams=1) == 301


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize("layer", ["encoder.layers.0.fc1", "decoder.layers.1.encoder_attn.k_proj"])
def test_scores_that_are_not_finite_are_an_error(precision, layer, load):
    model, tokenizer = load("bart")
    model.model.get_submodule(layer).weight.data[3, 3] = torch.nan
    with pytest.raises(FloatingPointError, match="not finite"):
        pipeline("summarization", model, tokenizer=tokenizer, precision=precision)("far")

"""The translation pipeline on a decoder-only model."""

import pickle

import pytest
import torch

from accel_pipelines import (
    LengthLimitWarning,
    TranslationPipeline,
    UnsupportedError,
    build_shortlist,
    pipeline,
)
from tests import tiny
from tests.prompted import prompt_of, script

pytestmark = pytest.mark.filterwarnings("ignore:Some replies are not")
TEXTS, ECHO = tiny.sentences(5, longest=5), "{text}:"  # The small models learnt to repeat that.


def plain(load, family="llama"):
    model, tokenizer = load(family)
    tokenizer.chat_template = None
    return model, tokenizer


def texts_of(records):
    return [record["translation_text"] for record in records]


@pytest.mark.parametrize("accelerator", ["auto", "none"])
def test_it_gives_generates_greedy_continuation(load, accelerator):
    model, tokenizer = plain(load)
    expected = []
    for text in TEXTS:
        tokens = tokenizer(f"{text}:", return_tensors="pt")
        [output] = model.generate(**tokens, max_new_tokens=40, do_sample=False)
        new = output[tokens["input_ids"].shape[1] :]
        expected.append(tokenizer.decode(new, skip_special_tokens=True).strip())
    # It samples, has a limit that counts the prompt, and lacks the end of the turn.
    model.generation_config.update(
        do_sample=True, max_length=3, eos_token_id=tokenizer.pad_token_id
    )
    pipe = pipeline("translation", model, tokenizer=tokenizer, prompt=ECHO, accelerator=accelerator)
    assert (pipe.acceleration.used == "none") == (accelerator == "none")
    assert texts_of(pipe(TEXTS)) == expected and len(set(expected)) > 1
    assert [each["translation_text"] for [each] in pipe(iter(TEXTS))] == expected
    assert texts_of(pickle.loads(pickle.dumps(pipe))(TEXTS)) == expected


@pytest.mark.parametrize("family", ["llama", "gemma3_multimodal", "gpt2"])
def test_by_name_and_without_a_task(folder_of, family):
    pipe = pipeline(model=folder_of(family), src_lang="en", tgt_lang="de", fallback=False)
    slow = pipeline("translation_en_to_de", folder_of(family), accelerator="none")
    assert isinstance(pipe, TranslationPipeline)
    assert pipe(TEXTS[:2], max_new_tokens=6) == slow(TEXTS[:2], max_new_tokens=6)
    with pytest.raises(ValueError, match="index 1 is too long"):
        pipe(["a", "x" * 200])


def test_the_shapes_of_results(load):
    pipe = TranslationPipeline(*plain(load), prompt=ECHO)
    options = {"num_beams": 3, "num_return_sequences": 2, "return_scores": True}
    found = pipe(TEXTS[0], **options)
    assert found[0]["score"] >= found[1]["score"]
    rows = [
        each["translation_token_ids"] for each in pipe(TEXTS[0], return_tensors=True, **options)
    ]
    decoded = pipe.tokenizer.batch_decode(rows, skip_special_tokens=True)
    assert [text.strip() for text in decoded] == texts_of(found)


def test_limits_count_the_text_and_not_the_instruction(load):
    pipe = TranslationPipeline(*load("llama"), src_lang="en", tgt_lang="de")
    with pytest.warns(LengthLimitWarning, match="limit of 3 new tokens"):
        [record] = pipe("the cat", max_length=4, min_length=4, return_tensors=True)
    assert len(record["translation_token_ids"]) == 3
    cut = prompt_of(pipe, "x" * 500, truncation=True)
    assert 50 < cut.count("x") < 150 and cut.endswith(
        "xx<|im_end|>\n<|im_start|>assistant\nGerman:"
    )
    with pytest.raises(ValueError, match="leaves a text no room"):
        pipe("a", prompt="x" * 300 + "{text}")


def test_a_base_model_stops_at_the_end_of_a_line(load):
    model, tokenizer = plain(load)
    [newline], [letter] = tokenizer.encode("\n"), tokenizer.encode("x")
    bias = [[[letter], 100.0], [[letter, newline], 200.0]]
    pipe = TranslationPipeline(model, tokenizer, prompt=ECHO, sequence_bias=bias, max_new_tokens=4)
    with pytest.warns(LengthLimitWarning, match="at index 1 hit"):
        assert texts_of(pipe(["a", "a\nb"])) == ["x", "x\nx"]


def test_overridden_steps(load):
    class Marking(TranslationPipeline):
        def preprocess(self, inputs, **keywords):
            return super().preprocess(inputs.lower(), **keywords)

    class Generating(TranslationPipeline):
        def _forward(self, model_inputs, **keywords):
            return {"output_ids": self.model.generate(**model_inputs, max_new_tokens=40)[None]}

    expected = TranslationPipeline(*plain(load), prompt=ECHO)(TEXTS)
    assert Marking(*plain(load))([text.upper() for text in TEXTS], prompt=ECHO) == expected
    assert Generating(*plain(load), prompt=ECHO)(TEXTS) == expected


def test_a_call_leaves_out_a_preamble_and_says_so(load, monkeypatch):
    pipe = TranslationPipeline(*load("llama"), src_lang="en", tgt_lang="fr")
    replies = iter([" Voici la traduction :", "Here is the translation:\nIl est tard."])
    script(monkeypatch, pipe.tokenizer, lambda _: next(replies))
    with pytest.warns(UserWarning, match=r"\(preamble at index 1\)"):
        found = pipe(["Here is the translation:", "It is late."])
    assert texts_of(found) == ["Voici la traduction :", "Il est tard."]


def test_what_only_an_encoder_decoder_has(load, folder_of, tmp_path):
    model, tokenizer = load("llama")
    pipe = TranslationPipeline(model, tokenizer)
    with pytest.raises(UnsupportedError, match="only encoder-decoder"):
        pipe.export(tmp_path / "export")
    assert not (tmp_path / "export").exists()
    with pytest.raises(ValueError, match="shortlist needs an encoder-decoder"):
        pipeline("translation", folder_of("llama"), shortlist=build_shortlist(tokenizer, TEXTS))
    with pytest.raises(ValueError, match="needs a sequence-to-sequence"):
        pipeline("summarization", model, tokenizer=tokenizer)
    with pytest.raises(ValueError, match="each other's place"):
        pipe.model = load("marian")[0]
    assert pipe.model is model and pipe.dtype == torch.float32


def test_a_blank_text_stays_blank(folder_of, monkeypatch):
    pipe = pipeline("translation_en_to_fr", folder_of("llama"), max_new_tokens=8)
    script(monkeypatch, pipe.tokenizer, lambda _: "loin")
    assert texts_of(pipe(["", " ", "far"])) == ["", "", "loin"]

"""Reducing a vocabulary for training, and restoring it."""

import copy
import pickle
import random
import runpy
from pathlib import Path

import datasets
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

from accel_pipelines import UnsupportedError
from accel_pipelines.vocabulary import (
    get_texts_from_dataset,
    recreate_vocab,
    reduce_train_vocab,
    reduce_train_vocab_and_context,
)
from tests import tiny

TEXTS = ["The river was unbelievably quiet.", "Zoë paid 3,999 € for 東京 🙂", "far"]
UNSEEN = "Quixotic jackdaws vex ñandús ☃"
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
# Real tokenizers and vocabularies, under small layers.
FAMILIES = {
    "bert": ("google-bert/bert-base-uncased", "MaskedLM", SMALL),
    "roberta": ("FacebookAI/roberta-base", "MaskedLM", SMALL),
    "xlm-roberta": ("FacebookAI/xlm-roberta-base", "MaskedLM", SMALL),
    "gpt2": ("openai-community/gpt2", "CausalLM", SMALL),
    "t5": ("google-t5/t5-small", "Seq2SeqLM", {"d_model": 16, "d_ff": 16}),
}


@pytest.fixture
def build(load):
    def build(family, head=None, **options):
        if family not in FAMILIES:
            return load(family)
        name, own_head, sizes = FAMILIES[family]
        torch.manual_seed(0)
        config = transformers.AutoConfig.from_pretrained(name, **sizes)
        model = getattr(transformers, f"AutoModelFor{head or own_head}").from_config(config)
        return model.eval(), transformers.AutoTokenizer.from_pretrained(name, **options)

    return build


def pieces(tokenizer, texts=TEXTS):
    return [tokenizer.convert_ids_to_tokens(row) for row in tokenizer(texts).input_ids]


def forward(model, tokenizer, text=TEXTS[0]):
    tokens = tokenizer(text, return_tensors="pt").input_ids
    return model(tokens, labels=tokens)


def state_of(model, tokenizer):
    weights = {name: each.numpy().tobytes() for name, each in model.state_dict().items()}
    configs = model.config.to_dict(), repr(getattr(model, "generation_config", None))
    split = tokenizer([*TEXTS, UNSEEN]).input_ids
    backend = tokenizer.is_fast and tokenizer.backend_tokenizer.to_str()
    return weights, repr(model), configs, type(tokenizer), repr(tokenizer), split, backend


@pytest.mark.parametrize("family", [*FAMILIES, "mbart50", "flan", "bart", "nllb"])
def test_there_and_back(family, build, tmp_path):
    model, tokenizer = build(family)
    before, split, special = (
        state_of(model, tokenizer),
        pieces(tokenizer),
        tokenizer.all_special_tokens,
    )
    logits, count = forward(model, tokenizer).logits, len(list(model.parameters()))

    used, vocabulary, embeddings = reduce_train_vocab_and_context(model, tokenizer, iter(TEXTS))
    assert len(used) == len(tokenizer) == model.config.vocab_size < len(vocabulary)
    assert len(embeddings) == logits.shape[-1] and len(list(model.parameters())) == count
    assert pieces(tokenizer) == split and tokenizer.all_special_tokens == special
    torch.testing.assert_close(forward(model, tokenizer).logits, logits[..., used])
    assert forward(model, tokenizer, UNSEEN).loss.isfinite()
    if family in ("roberta", "gpt2", "bart"):
        assert tokenizer.decode(tokenizer(UNSEEN).input_ids, skip_special_tokens=True) == UNSEEN
    assert getattr(model.config, "eos_token_id", None) in (None, tokenizer.eos_token_id)

    model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    saved = type(model).from_pretrained(tmp_path), type(tokenizer).from_pretrained(tmp_path)
    torch.testing.assert_close(forward(*saved).logits, logits[..., used])
    assert len(pickle.dumps(tokenizer)) < 380_000

    recreate_vocab(model, tokenizer, used, vocabulary, embeddings)
    after = state_of(model, tokenizer)
    for each in before, after:  # Saving notes these.
        each[2][0].update(architectures=None, dtype=None)
    assert [one == other for one, other in zip(before, after, strict=True)] == [True] * 7


@pytest.mark.parametrize("family", ["bert", "gpt2", "t5"])
def test_any_texts_split_as_before(family, build):
    model, tokenizer = build(family)
    generator, words = random.Random(0), list(tokenizer.get_vocab())
    words = [word.strip("#Ġ▁") for word in sorted(words)]
    for _ in range(3):  # More than the texts that reducing checks itself.
        texts = ["far"] * 1000 + ["".join(generator.choices(words, k=3)) for _ in range(60)]
        split = pieces(tokenizer, texts)
        with reduce_train_vocab(model, tokenizer, texts):
            assert pieces(tokenizer, texts) == split


def test_every_kind_of_text(build):
    model, tokenizer = build("bert")
    rows = datasets.Dataset.from_dict({"a": ["river"], "b": ["stone"], "words": [["far", "blue"]]})
    splits = datasets.DatasetDict(train=rows, test=rows)
    assert list(get_texts_from_dataset(splits, ("a", "b"))) == [("river", "stone")] * 2
    texts = [*get_texts_from_dataset(rows, "words"), ("a", "horse"), (["cloud"], ["exit"]), [], ""]
    with reduce_train_vocab(model, tokenizer, texts):
        assert tokenizer.tokenize("far blue horse cloud exit river")[:-1] == (
            ["far", "blue", "horse", "cloud", "exit"]
        )
        assert tokenizer.tokenize("river") == ["[UNK]"]


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.SGD])
def test_a_classifier_trains_as_if_unreduced(kind, build):
    model, tokenizer = build("roberta", "SequenceClassification")
    whole = copy.deepcopy(model)
    optimizers = [kind(each.parameters(), lr=0.01) for each in (model, whole)]

    def step(model, optimizer):
        optimizer.zero_grad()
        batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
        loss = model(**batch, labels=torch.tensor([0, 1, 0])).loss
        loss.backward(), optimizer.step()
        return loss  # with its graph, which knows the old shapes

    expected = [step(whole, optimizers[1]).item() for _ in range(7)]
    first = model.get_input_embeddings().weight.clone()
    losses = [step(model, optimizers[0])]
    with reduce_train_vocab(model, tokenizer, TEXTS, optimizer=optimizers[0]):
        losses += [step(model, optimizers[0]) for _ in range(4)]
    losses += [step(model, optimizers[0]) for _ in range(2)]
    assert [loss.item() for loss in losses] == pytest.approx(expected, abs=1e-5)
    changed = (model.get_input_embeddings().weight != first).any(dim=1).nonzero().flatten()
    assert changed.tolist() == sorted(
        {token for row in tokenizer(TEXTS).input_ids for token in row}
    )


@pytest.mark.parametrize("family", ["bert", "flan", "mbart50"])
def test_training_and_an_exception_leave_unused_rows_alone(family, build):
    model, tokenizer = build(family)
    head, size = model.get_output_embeddings(), model.config.vocab_size
    first, tied = head.weight.clone(), head.weight is model.get_input_embeddings().weight
    with pytest.raises(KeyboardInterrupt), reduce_train_vocab(model, tokenizer, ["far blue"]):
        kept = tokenizer.get_vocab()
        forward(model, tokenizer, "far blue").loss.backward()
        torch.optim.AdamW(model.parameters()).step()
        raise KeyboardInterrupt
    changed = (head.weight != first).any(dim=1).nonzero().flatten().tolist()
    assert changed == sorted(tokenizer.convert_tokens_to_ids(list(kept)))
    assert (head.weight is model.get_input_embeddings().weight) == tied
    assert forward(model, tokenizer).logits.shape[-1] == size


def test_languages_and_settings_made_in_the_block(build):
    model, tokenizer = build("mbart50")
    german, french = tokenizer.convert_tokens_to_ids(["de_DE", "fr_XX"])
    model.generation_config.forced_bos_token_id = german
    with reduce_train_vocab(model, tokenizer, ["far"]):
        assert (
            model.generation_config.forced_bos_token_id
            == tokenizer.lang_code_to_id["de_DE"]
            < german
        )
        tokenizer.src_lang = "fr_XX"
        assert pieces(tokenizer, ["far"])[0][0] == "fr_XX"
        model.generation_config.forced_bos_token_id = tokenizer.lang_code_to_id["fr_XX"]
    assert tokenizer("far").input_ids[0] == model.generation_config.forced_bos_token_id == french


@pytest.mark.transformers4
@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_slow_tokenizers(family, build):
    model, tokenizer = build(family, use_fast=False)
    before, split = state_of(model, tokenizer), pieces(tokenizer, TEXTS[:1])
    with reduce_train_vocab(model, tokenizer, TEXTS[:1]):
        assert pieces(tokenizer, TEXTS[:1]) == split and len(tokenizer) < 400
    assert state_of(model, tokenizer) == before


def test_what_is_refused_changes_nothing(build, load):
    model, tokenizer = build("bert")
    before = state_of(model, tokenizer)
    for texts in "one text", [], ["far", None]:
        with pytest.raises((TypeError, ValueError)):
            reduce_train_vocab_and_context(model, tokenizer, texts)
    longer = copy.deepcopy(tokenizer)
    longer.add_tokens(["<new>"])
    with pytest.raises(UnsupportedError, match="resize_token_embeddings"):
        reduce_train_vocab_and_context(model, longer, TEXTS)
    adapted = peft.get_peft_model(
        copy.deepcopy(model), peft.LoraConfig(target_modules=["word_embeddings"])
    )
    with pytest.raises(UnsupportedError, match="adapted"):
        reduce_train_vocab_and_context(adapted, tokenizer, TEXTS)
    with pytest.raises(ValueError, match="fast tokenizer"):
        reduce_train_vocab_and_context(*load("marian"), TEXTS)
    with reduce_train_vocab(model, tokenizer, TEXTS), pytest.raises(ValueError, match="already"):
        reduce_train_vocab_and_context(model, tokenizer, TEXTS)
    assert state_of(model, tokenizer) == before


def test_the_example_trains_as_if_unreduced(tmp_path, monkeypatch):
    rows = (f"{text},{'blue' in text}" for text in tiny.sentences(16, longest=2))
    (tmp_path / "rows.csv").write_text("\n".join(["text,label", *rows]))
    config = transformers.AutoConfig.from_pretrained(FAMILIES["bert"][0], **SMALL)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path / "start")
    transformers.AutoTokenizer.from_pretrained(config.name_or_path).save_pretrained(
        tmp_path / "start"
    )
    monkeypatch.chdir(tmp_path)
    for name, more in ("reduced", []), ("whole", ["--whole"]):
        monkeypatch.setattr("sys.argv", ["", "rows.csv", name, "--model=start", "--steps=3", *more])
        runpy.run_path(str(Path(__file__).parents[2] / "examples/reduced_fine_tune.py"))
    reduced, whole = (load_file(f"{name}/model.safetensors") for name in ("reduced", "whole"))
    torch.testing.assert_close(reduced, whole)

"""The light tokenizers against transformers' own: real ones, and real classes on trained pieces."""

import functools
import io
import json
import os
import pickle
import random
import shutil
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest
import sentencepiece
import tokenizers
import transformers

from accel_pipelines.common import cache_folder
from accel_pipelines.common.imports import is_transformers_4
from accel_pipelines.dropin.loading.tokenizer import load_tokenizer
from accel_pipelines.engine.options import StopStrings
from accel_pipelines.translate.prompts.chat import GEMMA_TEMPLATE, user_turn
from accel_pipelines.translate.prompts.direction import TEXT
from accel_pipelines.translate.prompts.schemes import source_codes
from accel_pipelines.weights import tokenizer_cache
from accel_pipelines.weights.tokenizer import JsonTokenizer
from accel_pipelines.weights.tokenizer_cache import (
    TESTED_CLASSES,
    UnfitTokenizerError,
    recalled_tokenizer,
    store_tokenizer,
)
from tests.tiny import MADLAD_TAGS
from tests.tiny_decoders import CHAT_TEMPLATE

ODD = [
    " ", "  ", "\t", "\n", "\r\n", "\x00", "\x1f", "\x85", "\u00a0", "\u200b", "\u200d", "\u2028",
    "\u2581", "\u2581\u2581", "\u0120", "\ufeff", "\ufffd", "\U0010ffff", "e\u0301", "\ufb01",
    "\uff21", "½", "ß", "Ö", "İ", "ș", "ş", "你好。", "한국어", "مرحبا", "नमस्ते", "ไทย",
    "😀", "1,234.5", " .", " n't", "'s", "<", ">", "<<", ">>", ">>fra<<", ">>none<<", ">><<",
    "<2de>", "</s", "<0x41>", "<g1>", "&amp;", "__de", "en_X", "\\", "{0}", "a" * 300,
]  # fmt: skip
REAL = [
    "google-t5/t5-small",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai-community/gpt2",
    pytest.param("google/flan-t5-small", marks=pytest.mark.full),
    pytest.param("ibm-granite/granite-3.3-2b-instruct", marks=pytest.mark.full),
]
TRAINED = [
    "marian", "marian_apart", "m2m100", "mbart", "mbart50", "nllb", "nllb_legacy", "madlad",
    "llama", "gemma", "qwen2", "bart", "generic", *["qwen3_5"] * (not is_transformers_4()),
]  # fmt: skip


@functools.cache
def prose():
    """From Python's own help."""
    return [line for line in "".join(topics.values()).splitlines() if line][:1500]


def write_pieces(path, kind="unigram", lines=None, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines or prose()), model_writer=model, model_type=kind,
        minloglevel=2, vocab_size=800, hard_vocab_limit=False, num_threads=1, **options,
    )  # fmt: skip
    path.write_bytes(model.getvalue())
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [pieces.id_to_piece(index) for index in range(3, len(pieces))]


def write_vocabulary(file, tokens):
    file.write_text(json.dumps({token: i for i, token in enumerate(dict.fromkeys(tokens))}))


def write_tokenizer(family, folder, lines=None):
    """In the files that its real checkpoints have."""
    options, pieces = {}, functools.partial(write_pieces, lines=lines)
    if family.startswith("marian"):
        source = pieces(folder / "source.spm")
        shouted = [line.title() + " Größe ășț" for line in lines or prose()]
        target = write_pieces(folder / "target.spm", lines=shouted)
        kind, options = "Marian", {"source_lang": "en", "target_lang": "roa"}
        if family == "marian_apart":
            write_vocabulary(folder / "target_vocab.json", ["</s>", "<unk>", *target, "<pad>"])
            target, options["separate_vocabs"] = [], True
        known = ["</s>", "<unk>", ">>fra<<", *source[:-3], *target, "<pad>"]
        write_vocabulary(folder / "vocab.json", known)
    elif family in ("m2m100", "mbart", "mbart50", "nllb", "nllb_legacy"):
        own = pieces(folder / "sentencepiece.bpe.model", "unigram" if "mbart" in family else "bpe")
        kind = {"m2m100": "M2M100", "mbart": "MBart", "mbart50": "MBart50"}.get(family, "Nllb")
        if family == "m2m100":
            write_vocabulary(folder / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>", *own[:-3]])
            codes = transformers.models.m2m_100.tokenization_m2m_100.FAIRSEQ_LANGUAGE_CODES
            options["additional_special_tokens"] = [f"__{code}__" for code in codes["m2m100"]]
        elif kind == "Nllb":
            options["additional_special_tokens"] = ["eng_Latn", "deu_Latn", "zho_Hans"]
            options["legacy_behaviour"] = family == "nllb_legacy"
    elif family == "madlad":
        ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
        pieces(folder / "spiece.model", user_defined_symbols=MADLAD_TAGS, byte_fallback=True, **ids)
        kind = "T5"
    elif family in ("llama", "gemma"):
        ids = {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3} if family == "gemma" else {}
        if family == "gemma":
            ids |= {"eos_piece": "<eos>", "bos_piece": "<bos>", "add_dummy_prefix": False}
            ids["user_defined_symbols"] = ["<start_of_turn>", "<end_of_turn>", "<b>"]
        plain = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
        pieces(folder / "tokenizer.model", "bpe", byte_fallback=True, **plain, **ids)
        kind, options = family.title(), {"chat_template": GEMMA_TEMPLATE}
    else:
        pairs = tokenizers.ByteLevelBPETokenizer()
        special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>", "<|im_start|>"]
        pairs.train_from_iterator(
            lines or prose(), 800, show_progress=False, special_tokens=special
        )
        pairs.save_model(str(folder))
        kind, options = family.title(), {"chat_template": CHAT_TEMPLATE}
        if family in ("generic", "qwen3_5"):
            pairs.save(str(folder / "tokenizer.json"))
    name = "PreTrainedTokenizerFast" if family == "generic" else f"{kind}Tokenizer"
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": name, **options}))


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """A light tokenizer as a later start reads it, and transformers' own."""

    @functools.cache
    def both(name, lines=None):
        folder = tmp_path_factory.mktemp("tokenizer")
        if name in TRAINED:
            write_tokenizer(name, folder, lines)
        source = str(folder) if name in TRAINED else name
        own = load_tokenizer(source, {})
        store_tokenizer(name, folder, own, source_codes(own))
        return recalled_tokenizer(name, folder), load_tokenizer(source, {})

    return both


def awkward(own, count):
    generator, added = random.Random(count), list(own.get_added_vocab())
    kinds = ODD, added, " ".join(prose()[:50]).split(), [" "]
    for _ in range(count):
        yield "".join(
            generator.choice(generator.choice(kinds)) for _ in range(generator.randint(0, 9))
        )


def decoded(tokenizer, ids):
    return tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)


def assert_equal(light, own, texts):
    size = len(getattr(own, "target_encoder", None) or own)
    codes = list(source_codes(own))
    for first in range(0, len(texts), 50):
        some = texts[first : first + 50]
        if codes:
            light.src_lang = own.src_lang = codes[first // 50 * 7 % len(codes)]
        rows = own(some, verbose=False)["input_ids"]
        assert light(some)["input_ids"] == rows
        for text, ids in zip(some, rows, strict=True):
            bare = {"add_special_tokens": False, "verbose": False}
            assert light.encode(text, **bare) == own.encode(text, **bare)
            outputs = [[token for token in ids if token < size]]
            if not codes:
                outputs.append(own(text_target=text, **bare)["input_ids"])
                assert light(text_target=text, **bare)["input_ids"] == outputs[-1]
            for output in outputs:
                assert decoded(light, output) == decoded(own, output)
                assert light.convert_ids_to_tokens(output) == own.convert_ids_to_tokens(output)


@pytest.mark.parametrize("name", REAL + TRAINED)
def test_awkward_text_and_any_ids(name, both):
    light, own = both(name)
    assert_equal(light, own, [*ODD, *prose()[:40], *awkward(own, 300)])
    generator, size = random.Random(0), len(getattr(own, "target_encoder", None) or own)
    spare = 0 if name.startswith("marian") else 8  # A model may have more tokens.
    for _ in range(200):
        rare = [*own.all_special_ids, *range(size - 9, size + spare)]
        ids = [
            generator.choice([generator.randrange(size), generator.choice(rare)]) for _ in "123456"
        ]
        assert decoded(light, ids) == decoded(own, ids)
    assert light.get_vocab() == own.get_vocab()
    for token in "<2en>", "a", "no such token":
        assert light.convert_tokens_to_ids(token) == own.convert_tokens_to_ids(token)
    if own.chat_template:
        assert user_turn(light, f"Ö <{TEXT}> ", None) == user_turn(own, f"Ö <{TEXT}> ", None)
    assert pickle.loads(pickle.dumps(light))(ODD) == light(ODD)


@pytest.mark.full
@pytest.mark.skipif("NTREX" not in os.environ, reason="Set NTREX to a folder of its text files.")
@pytest.mark.parametrize("name", REAL + TRAINED)
def test_all_of_ntrex(name, both):
    files = [file for file in Path(os.environ["NTREX"]).glob("*.txt") if file.stem != "documents"]
    lines = [line for file in sorted(files) for line in file.read_text("utf-8-sig").splitlines()]
    assert len(lines) > 1000
    light, own = both(name, tuple(lines[::5]))
    assert_equal(light, own, [*lines, *awkward(own, 2000)])
    print(f"{name}: {len(lines)} lines, {sum(map(len, light(lines)['input_ids']))} tokens")


@pytest.mark.parametrize("name", ["llama", "gemma", "qwen2"])
def test_a_reply_stops_at_the_same_line_breaks(name, both):
    light, own = both(name)
    rows = np.column_stack([np.full(len(own), own.encode("a")[-1]), np.arange(len(own))])
    ours, theirs = (StopStrings(["\n"], each).end(rows) for each in (light, own))
    assert ours.any() and ours.tolist() == theirs.tolist()


def test_each_class_that_may_be_light_is_tested_here(both):
    owns = (both(name)[1] for name in [*REAL[:3], *TRAINED])
    seen = {type(own).__name__.removesuffix("Fast") for own in owns}
    seen |= {"Qwen3_5Tokenizer"} if is_transformers_4() else set()
    only_in_4 = {"BartTokenizer", "PreTrainedTokenizer"}
    assert TESTED_CLASSES - seen in (only_in_4, {"RobertaTokenizer", "TokenizersBackend"})


@pytest.fixture
def marian(tmp_path, both):
    return shutil.copytree(both("marian")[1].name_or_path, tmp_path / "marian")


def store(folder):
    return store_tokenizer("name", folder, load_tokenizer(str(folder), {}), ())


def test_it_does_not_outlast_its_files_transformers_or_our_code(marian, monkeypatch):
    assert recalled_tokenizer("name", marian) is None and store(marian)
    (marian / "model.safetensors").touch()
    assert recalled_tokenizer("name", marian)
    for name in "installed_version", "sources_digest":
        with monkeypatch.context() as patch:
            patch.setattr(tokenizer_cache, name, lambda *_: "another")
            assert recalled_tokenizer("name", marian) is None
    (marian / "vocab.json").write_text((marian / "vocab.json").read_text().replace("fra", "spa"))
    assert recalled_tokenizer("name", marian) is None
    assert ">>spa<<" in store(marian).get_vocab()
    (marian / "added_tokens.json").write_text("{}")
    assert recalled_tokenizer("name", marian) is None


def test_a_damaged_entry_is_made_again(marian, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCEL_PIPELINES_CACHE", str(tmp_path / "cache"))
    expected = store(marian)(ODD)
    [file] = tmp_path.rglob("*.tokenizer")
    whole, generator = file.read_bytes(), random.Random(0)
    places = [*generator.sample(range(len(whole)), 10), *range(len(whole) - 200, len(whole), 3)]
    for at in places:
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
            file.write_bytes(damaged)
            light = recalled_tokenizer("name", marian)
            assert light is None or light(ODD) == expected
    cache_folder.clear()
    assert not file.exists()


def test_a_template_may_mark_its_replies_for_training(tmp_path):
    write_tokenizer("generic", tmp_path)
    marked = "\n{% generation %}\n{{ message.content }} {%- endgeneration %}"
    file = tmp_path / "tokenizer_config.json"
    template = CHAT_TEMPLATE.replace("{{ message.content }}", marked)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"chat_template": template}))
    assert f"\n{TEXT}<|im_end|>" in user_turn(store(tmp_path), TEXT, None)


def test_a_difference_on_the_probe_is_remembered(tmp_path, monkeypatch):
    write_tokenizer("generic", tmp_path)
    with monkeypatch.context() as patch, pytest.raises(UnfitTokenizerError, match="other texts"):
        patch.setattr(JsonTokenizer, "_text", lambda *_: "")
        store(tmp_path)
    with pytest.raises(UnfitTokenizerError, match="other texts"):
        recalled_tokenizer("name", tmp_path)


@pytest.mark.parametrize(
    "setting",
    [
        {"split_special_tokens": True},
        {"chat_template": "{{ messages[0].content | tojson }}"},
        {"sp_model_kwargs": {"enable_sampling": True, "alpha": 1.0}},
        {"added_tokens_decoder": {"5000": {"content": "Zorblax", "special": False}}},
        {"tokenizer_class": "BertTokenizer"},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_what_a_light_one_would_get_wrong_is_refused(setting, marian):
    (marian / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\n[PAD]\n[MASK]\na\nb\nc\nd\n")
    file = marian / "tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | setting))
    with pytest.raises(UnfitTokenizerError):
        store(marian)

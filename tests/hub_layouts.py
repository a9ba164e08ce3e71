"""The small models in the files that their real kin have on the hub."""

import json
import shutil

import torch
import transformers

_TOKENIZER_FILES = ("*.spm", "*.model", "vocab.json", "merges.txt")


def _write(source, folder, state, config, tokenizer_config):
    folder.mkdir(parents=True, exist_ok=True)
    for pattern in _TOKENIZER_FILES:
        for file in source.glob(pattern):
            shutil.copy(file, folder)
    stored = json.loads((source / "config.json").read_text()) | config
    for name in "dtype", "transformers_version", "scale_decoder_outputs":
        stored.pop(name, None)
    (folder / "config.json").write_text(json.dumps(stored))
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer_config))
    # As torch wrote them before 1.6.
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    return folder


def _state(source):
    return transformers.AutoModelForSeq2SeqLM.from_pretrained(source).state_dict()


def opus_mt(source, folder, target, tags=None):
    """From "marian", or from "marian_multi" with three other tags."""
    state = {name: x for name, x in _state(source).items() if name != "lm_head.weight"}
    pad = json.loads((source / "config.json").read_text())["pad_token_id"]
    generation = {"bad_words_ids": [[pad]], "max_length": 40, "num_beams": 6}
    _write(source, folder, state, generation, {"source_lang": "eng", "target_lang": target})
    renamed = dict(zip([">>fra<<", ">>spa<<", ">>por<<"], tags or (), strict=False))
    vocabulary = json.loads((folder / "vocab.json").read_text())
    named = {f">>{renamed[t]}<<" if t in renamed else t: at for t, at in vocabulary.items()}
    (folder / "vocab.json").write_text(json.dumps(named))
    return folder


def pegasus_xsum(source, folder):
    state = {name: x for name, x in _state(source).items() if "embed_positions" not in name}
    return _write(source, folder, state, {"max_length": 20, "length_penalty": 0.6}, {})


def madlad(source, folder):
    """Its one table is stored under the decoder's name."""
    left_out = "shared.weight", "encoder.embed_tokens.weight"
    state = {name: x for name, x in _state(source).items() if name not in left_out}
    return _write(source, folder, state, {"tie_word_embeddings": False}, {})


def in_cache(source, cache, name):
    """As the hub's client leaves a download."""
    repository, commit = cache / f"models--{name.replace('/', '--')}", "c0" * 20
    shutil.copytree(source, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    return repository / "snapshots" / commit

"""Makes a light tokenizer from transformers' own, compares the two, and keeps it in the cache."""

import io
import json
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from accel_pipelines.common import cache_folder
from accel_pipelines.common.imports import installed_version, sources_digest
from accel_pipelines.weights.tokenizer import (
    JsonTokenizer,
    LightTokenizer,
    PieceTokenizer,
    vocabulary_digest,
)

# transformers' classes that the tests hold equal to ours, without 4.57's suffix "Fast".
TESTED_CLASSES = {
    "BartTokenizer", "GPT2Tokenizer", "GemmaTokenizer", "LlamaTokenizer", "M2M100Tokenizer",
    "MBart50Tokenizer", "MBartTokenizer", "MarianTokenizer", "NllbTokenizer", "PreTrainedTokenizer",
    "Qwen2Tokenizer", "Qwen3_5Tokenizer", "RobertaTokenizer", "T5Tokenizer", "TokenizersBackend",
}  # fmt: skip
_ON_SENTENCEPIECE = "M2M100Tokenizer", "MarianTokenizer"
_ATTRIBUTES = (
    "all_special_ids", "all_special_tokens", "bos_token_id", "chat_template", "eos_token_id",
    "lang_code_to_id", "model_max_length", "name_or_path", "pad_token_id", "separate_vocabs",
    "source_lang", "special_tokens_map", "src_lang", "supported_language_codes", "target_lang",
    "tgt_lang", "truncation_side", "unk_token_id",
)  # fmt: skip
_OF_AN_ADDED_TOKEN = "content", "special", "lstrip", "rstrip"
_LIBRARIES = "transformers", "tokenizers", "sentencepiece", "jinja2"
# A first start fetches these after the tokenizer, which reads none of them.
_OF_THE_MODEL = (".safetensors", ".bin", ".index.json", "generation_config.json")
_MOST_KEPT = 50
_PROBES = (
    "The quick fox didn't pay 1,234.50 € (or so) , did it ? Übermäßig façonné, șase țări.",
    "  Two  spaces,\ta tab,\r\na break,\u00a0and\u200b\u2581more. ",
    "Привет, мир. 你好，世界。こんにちは 한국어 مرحبا שלום नमस्ते ไทย 👩\u200d👧 \U0010ffff",  # noqa: RUF001
    "ﬁne Ａ½ e\u0301 \x00\x1f\ufeff <g1>&amp;</g1> {0} >>fra<<",
    ">>fra<< Tagged. <2de>",
    " ",
    "",
)
_PROBED_IDS = 2000


class UnfitTokenizerError(Exception):
    """Only transformers' own will do."""


def recalled_tokenizer(name: str, folder: Path) -> LightTokenizer | None:
    """None before a model's first start. Raises `UnfitTokenizerError` if that start did."""
    if cache_folder.size_limit():
        with suppress(OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile):
            return _opened(_file_for(name, folder))
    return None


def store_tokenizer(name: str, folder: Path, own: Any, languages: Iterable[str]) -> LightTokenizer:
    """`own` is what transformers has just loaded, and `languages` are its `src_lang`'s codes."""
    file = _file_for(name, folder)
    try:
        light = _opened(io.BytesIO(archive := _zipped(_members(own, languages))))
        _compare(light, own)
    except UnfitTokenizerError as error:
        cache_folder.keep(file, _zipped({"unfit": str(error).encode()}), _MOST_KEPT)
        raise
    cache_folder.keep(file, archive, _MOST_KEPT)
    return light


def _file_for(name: str, folder: Path) -> Path:
    files = [*folder.iterdir(), *folder.glob("additional_chat_templates/*")]
    stamps = [
        (file.name, cache_folder.stamp_of(file))
        for file in sorted(files)
        if file.is_file() and not file.name.endswith(_OF_THE_MODEL)
    ]
    code = sources_digest("common", "weights", "dropin/loading", "translate/prompts")
    key = name, stamps, [installed_version(each) for each in _LIBRARIES], code
    return cache_folder.file_for(key, ".tokenizer")


def _zipped(members: Mapping[str, bytes]) -> bytes:
    """For its checksums."""
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def _opened(file: Path | io.BytesIO) -> LightTokenizer:
    with zipfile.ZipFile(file) as archive:
        if "unfit" in archive.namelist():
            raise UnfitTokenizerError(archive.read("unfit").decode())
        facts = json.loads(archive.read("facts.json"))
        if "pieces" in facts:
            return PieceTokenizer(facts, archive.read("source.spm"), archive.read("target.spm"))
        return JsonTokenizer(facts, archive.read("tokenizer.json"))


def _members(own: Any, languages: Iterable[str]) -> dict[str, bytes]:
    kind = type(own).__name__.removesuffix("Fast")
    is_tested = kind in TESTED_CLASSES and type(own).__module__.startswith("transformers.")
    if not is_tested or own.is_fast == (kind in _ON_SENTENCEPIECE):
        raise UnfitTokenizerError(f"{type(own).__name__} is not among the tested classes")
    added = own.added_tokens_decoder.items()
    facts = {
        "attributes": {name: getattr(own, name) for name in _ATTRIBUTES if hasattr(own, name)},
        "id_to_lang_token": list(getattr(own, "id_to_lang_token", {}).items()),
        "added": [(at, {n: getattr(token, n) for n in _OF_AN_ADDED_TOKEN}) for at, token in added],
        "added_vocabulary": own.get_added_vocab(),
        "vocabulary_digest": vocabulary_digest(own),
        "frames": _frames(own, languages),
    }
    if own.is_fast:
        files = {"tokenizer.json": own.backend_tokenizer.to_str().encode()}
    else:
        facts["attributes"]["encoder"] = own.encoder
        facts |= _facts_of_pieces(own)
        files = {}
        for side in "source", "target":
            splitter = own.sp_model if kind == "M2M100Tokenizer" else getattr(own, f"spm_{side}")
            files[f"{side}.spm"] = splitter.serialized_model_proto()
    return {"facts.json": json.dumps(facts).encode(), **files}


def _frames(own: Any, languages: Iterable[str]) -> dict[str, tuple[list[int], list[int]]]:
    def frame() -> tuple[list[int], list[int]]:
        bare, whole = own.encode("a", add_special_tokens=False), own.encode("a")
        start = next((at for at in range(len(whole)) if whole[at : at + len(bare)] == bare), 0)
        return whole[:start], whole[start + len(bare) :]

    first = getattr(own, "src_lang", None)
    frames = {first or "": frame()}
    for code in languages:
        own.src_lang = code
        frames[code], own.src_lang = frame(), first
    return frames


def _facts_of_pieces(own: Any) -> dict[str, Any]:
    """Which ids are left out of a text, and which model joins it, differ between the versions."""
    added = own.added_tokens_decoder.values()
    if own.sp_model_kwargs or any(token.single_word or not token.special for token in added):
        raise UnfitTokenizerError("it has added words, or options for SentencePiece")
    target = getattr(own, "target_encoder", {})
    known = [*own.get_vocab().values(), *target.values(), *getattr(own, "id_to_lang_token", ())]
    pieces, skipped, special = [], [], set(own.all_special_tokens)
    own.decode([0])  # Marian then notes its side.
    for index in range(max(known) + 2):
        try:
            pieces.append(piece := own.convert_ids_to_tokens(index))
            skipped += [index] * (piece in special and not _decoded(own, [index]))
        except IndexError:  # The model has no such token either.
            pieces.append(own.unk_token)
            skipped.append(index)
    return {
        "pieces": pieces,
        "skipped": skipped,
        "target_vocabulary": target,
        "unknown_ids": [each[own.unk_token] for each in (own.encoder, target or own.encoder)],
        "joins_as_target": not getattr(own, "_decode_use_source_tokenizer", False),
    }


def _decoded(tokenizer: Any, ids: Sequence[int]) -> str:
    return tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)


def _compare(light: LightTokenizer, own: Any) -> None:
    theirs = _answers(own, own)
    for name, answer in _answers(light, own).items():
        if answer != theirs[name]:
            raise UnfitTokenizerError(f"on the probe, transformers gives other {name}")


def _answers(tokenizer: Any, own: Any) -> dict[str, Any]:
    added = list(own.get_added_vocab())
    texts = [*_PROBES, *(f"{each}a {each} b{each}{each}" for each in added[:20] + added[-20:])]
    sources = tokenizer(texts, verbose=False)["input_ids"]
    size = len(getattr(own, "target_encoder", None) or own)
    spread = list(range(0, size, size // _PROBED_IDS + 1))
    outputs = [spread, *([token for token in ids if token < size] for ids in sources)]
    answers = {
        "vocabularies": tokenizer.get_vocab(),
        "ids": sources,
        "texts": [_decoded(tokenizer, ids) for ids in outputs],
        "pieces": tokenizer.convert_ids_to_tokens(spread),
    }
    if not hasattr(own, "src_lang"):  # With languages, a target is split as a source is.
        targets = (tokenizer(text_target=text, add_special_tokens=False) for text in texts)
        answers["ids of targets"] = [each["input_ids"] for each in targets]
    if own.chat_template:
        text = f" {_PROBES[0]}\n<b>"
        coded = [{"type": "text", "source_lang_code": "en", "target_lang_code": "de", "text": text}]
        answers["chats"] = [_chat(tokenizer, each, n) for each in (text, coded) for n in (1, 2)]
    return answers


def _chat(tokenizer: Any, content: Any, turns: int) -> str | None:
    """None if the template refuses it."""
    from jinja2 import TemplateError

    messages = [{"role": "user", "content": content}, {"role": "assistant", "content": "Yes."}]
    with suppress(TemplateError, TypeError, KeyError, ValueError):
        return tokenizer.apply_chat_template(
            messages[:turns],
            chat_template="{% macro strftime_now(_) %}{% endmacro %}"
            + tokenizer.get_chat_template(),
            tokenize=False,
            add_generation_prompt=turns == 1,
            enable_thinking=False,
        )
    return None

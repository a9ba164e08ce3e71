"""A short list of the target tokens to score. docs/stored-formats.md describes its format."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from numbers import Integral
from pathlib import Path
from typing import Any

from accel_pipelines.errors import newer_format

__all__ = ["Shortlist", "build_shortlist"]

_FORMAT_VERSION = 1
DEFAULT_SIZE = 32_000
_BATCH = 1000


@dataclass(frozen=True, repr=False)
class Shortlist:
    """Made by `build_shortlist`."""

    tokens: tuple[int, ...]  # rising
    pieces_digest: str  # Any tokenizer with the same pieces at those ids can use the list.

    def __len__(self) -> int:
        return len(self.tokens)

    def __repr__(self) -> str:
        return f"Shortlist({len(self):,} tokens)"

    def save(self, file: str | os.PathLike[str]) -> None:
        fields = {"pieces_digest": self.pieces_digest, "tokens": self.tokens}
        text = json.dumps({"format_version": _FORMAT_VERSION, **fields}, separators=(",", ":"))
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> "Shortlist":
        try:
            record = json.loads(Path(file).read_bytes())
        except ValueError as error:
            raise ValueError(f"{file} is not a shortlist, as it is not JSON: {error}") from None
        match record:
            case {"format_version": int(version)} if version > _FORMAT_VERSION:
                raise ValueError(newer_format(f"The shortlist {file}", version, _FORMAT_VERSION))
            case {"format_version": 1, "pieces_digest": str(digest), "tokens": [_, *_] as tokens}:
                if all(type(token) is int and 0 <= token < 2**31 for token in tokens):
                    return cls(tuple(sorted(set(tokens))), digest)
        raise ValueError(f"{file} is not a shortlist, or is damaged. Build it again.")


def build_shortlist(
    tokenizer: Any, target_texts: Iterable[str], size: int = DEFAULT_SIZE
) -> Shortlist:
    """The `size` commonest tokens of texts in the target language, or all, if they have fewer."""
    if not isinstance(size, Integral) or size < 1:
        raise ValueError(f"size must be a whole number from 1 up, not {size!r}.")
    return commonest(tokenizer, counts_in(tokenizer, target_texts), size)


def shortlist_for(given: object, exported: str | None) -> Shortlist | None:
    """For the keyword `shortlist`, and an export's own file."""
    given = exported if given is None else given
    if isinstance(given, str | os.PathLike):
        return Shortlist.load(given)
    if given is not False and not isinstance(given, Shortlist | None):
        raise TypeError(
            f"shortlist takes what build_shortlist made, or its file, not {given!r:.40}."
        )
    return given or None


def counts_in(tokenizer: Any, texts: Iterable[str]) -> Counter[int]:
    if isinstance(texts, str | os.PathLike):
        raise TypeError("target_texts holds several texts. For a file, pass its lines.")
    _refuse_two_vocabularies(tokenizer)
    counts: Counter[int] = Counter()
    numbered = enumerate(texts)
    # Marian splits targets in a way of their own. Others would ask for a target language.
    side = "text_target" if hasattr(tokenizer, "spm_target") else "text"
    while batch := list(islice(numbered, _BATCH)):
        for index, text in batch:
            if not isinstance(text, str):
                raise TypeError(f"The text at index {index} is {text!r:.40}, and not a string.")
        lines = {side: [text.strip() for _, text in batch]}
        rows = tokenizer(**lines, add_special_tokens=False, verbose=False)["input_ids"]
        counts.update(chain.from_iterable(rows))
    return counts


def commonest(tokenizer: Any, counts: Counter[int], size: int) -> Shortlist:
    if not counts:
        raise ValueError("The texts have no tokens to make a shortlist from.")
    # Of two tokens seen equally often, the lower id is the commoner at large.
    tokens = sorted(sorted(counts, key=lambda token: (-counts[token], token))[:size])
    return Shortlist(tuple(tokens), _digest(tokenizer, tokens))


def special_tokens(tokenizer: Any) -> set[int]:
    return {*tokenizer.all_special_ids, *getattr(tokenizer, "lang_code_to_id", {}).values()}


def fitted(shortlist: Shortlist, tokenizer: Any) -> Shortlist:
    """With the tokenizer's special tokens, once it is known to be the list's own."""
    _refuse_two_vocabularies(tokenizer)
    if _digest(tokenizer, shortlist.tokens) != shortlist.pieces_digest:
        raise ValueError(
            f"The shortlist was made for another tokenizer than that of {tokenizer.name_or_path}. "
            "Build it again with this one."
        )
    tokens = sorted({*shortlist.tokens, *special_tokens(tokenizer)})
    return replace(shortlist, tokens=tuple(tokens), pieces_digest=_digest(tokenizer, tokens))


def _digest(tokenizer: Any, tokens: Sequence[int]) -> str:
    languages = getattr(tokenizer, "id_to_lang_token", {})
    pieces = {token: piece for piece, token in tokenizer.get_vocab().items()} | languages
    return hashlib.sha256(json.dumps(list(map(pieces.get, tokens))).encode()).hexdigest()


def _refuse_two_vocabularies(tokenizer: Any) -> None:
    if getattr(tokenizer, "separate_vocabs", False):
        raise ValueError("A shortlist needs a model whose two languages share one vocabulary.")

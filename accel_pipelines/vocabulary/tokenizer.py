"""Reduces and restores a transformers tokenizer in place."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.vocabulary.backend import Backend, carry_template
from accel_pipelines.vocabulary.renumbering import renumber_tokenizer
from accel_pipelines.vocabulary.texts import Text, tokenized

# Forms of the whole vocabulary that nothing reads, and that would be saved.
_LEFT_OVERS = {"vocab_file", "_vocab", "_vocab_scores", "_merges"}
_SETTINGS = {
    "_special_tokens_map",
    "padding_side",
    "truncation_side",
    "model_max_length",
    "tgt_lang",
}


@dataclass(frozen=True)
class Original:
    kind: type
    attributes: dict[str, Any]


def reduced_copy(fast: Any, backend: Backend, new_ids: Mapping[int, int]) -> Any:
    reduced = object.__new__(type(fast))
    vars(reduced).update(vars(fast), _tokenizer=backend.reduced(new_ids))
    vars(reduced).update(dict.fromkeys(vars(fast).keys() & _LEFT_OVERS))
    renumber_tokenizer(reduced, lambda token: new_ids.get(token, token))
    return reduced


def check_same_pieces(
    tokenizer: Any, reduced: Any, texts: Sequence[Text], new_ids: Mapping[int, int]
) -> None:
    expected = [[new_ids[token] for token in row] for row in tokenized(tokenizer, texts)]
    if tokenized(copy.deepcopy(reduced), texts) != expected:
        raise UnsupportedError(
            f"Reduced, this {type(tokenizer).__name__} would split the texts in another way."
        )


def become(tokenizer: Any, other: Any) -> Original:
    original = Original(type(tokenizer), dict(vars(tokenizer)))
    _set(tokenizer, type(other), vars(other))
    return original


def restore(tokenizer: Any, original: Original, used: Sequence[int]) -> None:
    """Settings made while it was reduced, such as a padding token or a language, stay."""
    now, before = dict(vars(tokenizer)), original.attributes
    if original.kind is type(tokenizer):
        old_ids = dict(enumerate(used))
        carry_template(tokenizer._tokenizer, before["_tokenizer"], old_ids)
        renumber_tokenizer(tokenizer, lambda token: old_ids.get(token, token))
        vars(tokenizer).update({n: before[n] for n in before.keys() & {"_tokenizer", *_LEFT_OVERS}})
        return
    _set(tokenizer, original.kind, before | {name: now[name] for name in now.keys() & _SETTINGS})
    if "_src_lang" in before:
        tokenizer.src_lang = now["_src_lang"]


def _set(tokenizer: Any, kind: type, attributes: Mapping[str, Any]) -> None:
    object.__setattr__(tokenizer, "__class__", kind)
    vars(tokenizer).clear()
    vars(tokenizer).update(attributes)

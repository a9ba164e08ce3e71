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
    "_special_tokens_map", "padding_side", "truncation_side", "model_max_length", "tgt_lang",
    "chat_template", "clean_up_tokenization_spaces", "model_input_names", "split_special_tokens",
}  # fmt: skip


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


def restore(tokenizer: Any, original: Original, used: Sequence[int]) -> list[int]:
    """Settings made and tokens added while it was reduced stay. Returns each token's whole id."""
    now, before = dict(vars(tokenizer)), original.attributes
    added = dict(sorted(tokenizer.added_tokens_decoder.items()))
    is_fast = original.kind is type(tokenizer)
    if not is_fast:
        _set(tokenizer, original.kind, before | {n: now[n] for n in now.keys() & _SETTINGS})
    whole = before["_tokenizer"] if is_fast else tokenizer
    known = whole.get_added_tokens_decoder() if is_fast else whole.added_tokens_decoder
    contents = {token.content for token in known.values()}
    if new := [token for token in added.values() if token.content not in contents]:
        whole.add_tokens(new)
    id_of = whole.token_to_id if is_fast else whole.convert_tokens_to_ids
    ids = [*used, *(id_of(token.content) for at, token in added.items() if at >= len(used))]
    if is_fast:
        old_ids = dict(enumerate(ids))
        carry_template(tokenizer._tokenizer, whole, old_ids)
        renumber_tokenizer(tokenizer, lambda token: old_ids.get(token, token))
        vars(tokenizer).update({n: before[n] for n in before.keys() & {"_tokenizer", *_LEFT_OVERS}})
    elif "_src_lang" in before:
        tokenizer.src_lang = now["_src_lang"]
    return ids


def _set(tokenizer: Any, kind: type, attributes: Mapping[str, Any]) -> None:
    object.__setattr__(tokenizer, "__class__", kind)
    vars(tokenizer).clear()
    vars(tokenizer).update(attributes)

"""From what the caller passes to token ids, within the model's limits."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from typing import Any

# For models with relative positions, whose cost still grows with the square of the length.
_TOKEN_LIMIT = 4096
_TOKEN_LIMITS = {"longt5": 16384}
_CHARACTERS_PER_TOKEN = 64  # Far more than text has, so a huge string needs no tokenizing.
_TEXTS_AT_ONCE = 256  # Ctrl-C does not reach into a tokenizer's call.
LARGEST_WINDOW = 4096
TOKEN_INPUTS = ("input_ids", "attention_mask", "token_type_ids")

# A call changes a tokenizer's truncation and language, and pipelines may share a tokenizer.
TOKENIZER_LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=TOKENIZER_LOCK.acquire,
        after_in_parent=TOKENIZER_LOCK.release,
        after_in_child=TOKENIZER_LOCK.release,
    )


def positions_of(config: Any, side: str) -> int | None:
    """`side` is "encoder" or "decoder"."""
    limit: int | None = getattr(config, f"max_{side}_position_embeddings", None)
    return limit or getattr(getattr(config, side, config), "max_position_embeddings", None)


def token_limit(config: Any) -> int:
    """The most tokens in an input."""
    return positions_of(config, "encoder") or _TOKEN_LIMITS.get(config.model_type, _TOKEN_LIMIT)


def check_collection(inputs: object) -> None:
    """Iterating over a mapping or a table would translate its keys, and a set has no order."""
    keyed = isinstance(inputs, Mapping) or any(
        hasattr(inputs, name) for name in ("columns", "column_names")
    )
    if keyed or isinstance(inputs, bytes | Set) or not isinstance(inputs, Iterable):
        raise TypeError(
            "The input must be a string, or a list, iterator or dataset of strings, not "
            f"{type(inputs).__name__}.{' Pass one of its columns.' if keyed else ''}"
        )


def checked_text(text: object, index: int) -> str:
    if not isinstance(text, str):
        raise TypeError(
            f"The input at index {index} must be a string, but it is {text!r:.40} "
            f"({type(text).__name__})."
        )
    try:
        text.encode()
    except UnicodeError as error:
        raise ValueError(f"The input at index {index} is not valid Unicode: {error}.") from None
    return str(text)


def too_long(index: int, limit: int, remedy: str = "truncation=True") -> ValueError:
    return ValueError(
        f"The input at index {index} is too long: this model reads at most {limit} tokens. Split "
        f"the text into sentences or paragraphs, or pass {remedy} to drop what does not fit."
    )


def refuse_huge(text: str, index: int, limit: int, remedy: str = "truncation=True") -> None:
    if len(text) > limit * _CHARACTERS_PER_TOKEN:
        raise too_long(index, limit, remedy)


def items_of(dataset: Any) -> Iterable[Any]:
    """A torch dataset may have only a length and indices."""
    if hasattr(dataset, "__iter__") or not hasattr(dataset, "__len__"):
        return dataset
    return map(dataset.__getitem__, range(len(dataset)))


class _SizedResults(Iterator[Any]):
    def __init__(self, results: Iterator[Any], length: int) -> None:
        self._results, self._length = results, length

    def __next__(self) -> Any:
        return next(self._results)

    def __len__(self) -> int:
        return self._length


def sized_like(inputs: Any, results: Iterator[Any]) -> Iterator[Any]:
    """With the inputs' length if they have one, for progress bars."""
    return _SizedResults(results, len(inputs)) if hasattr(inputs, "__len__") else results


def windows(
    inputs: Iterable[Any], size: int = 1, largest: int = LARGEST_WINDOW
) -> Iterator[list[Any]]:
    """Ever larger runs: the first result comes at once, and later ones batch well.

    What was read before the source failed is still handed on.
    """
    window: list[Any] = []
    iterator = iter(inputs)
    while True:
        try:
            window.append(next(iterator))
        except Exception as error:
            if window:
                yield window
            if isinstance(error, StopIteration):
                return
            raise
        if len(window) == size:
            yield window
            window, size = [], min(4 * size, largest)


def plain_tokens(tokenizer: Any, text: str) -> list[int]:
    """Without special tokens."""
    with TOKENIZER_LOCK:
        return tokenizer.encode(text, add_special_tokens=False, verbose=False)


def unpadded(tokens: Any, mask: Any) -> list[list[int]]:
    """A tensor's rows, without the places that the mask hides, if there is one."""
    if mask is None:
        return tokens.tolist()
    return [row[real.bool()].tolist() for row, real in zip(tokens, mask, strict=True)]


class TextEncoder:
    def __init__(self, tokenizer: Any, config: Any, truncation: Any, source: str | None) -> None:
        self._tokenizer = tokenizer
        self._source = source
        self._vocabulary = getattr(config, "src_vocab_size", getattr(config, "vocab_size", None))
        self._limit = token_limit(config)
        self._truncation: dict[str, Any] = {"truncation": False}
        if truncation not in (None, False, "do_not_truncate"):
            self._limit = min(self._limit, tokenizer.model_max_length)
            self._truncation = {"truncation": truncation, "max_length": self._limit}

    def encode(self, texts: Sequence[str], first_index: int) -> list[list[int]]:
        parts = [self._part_to_read(text, index) for index, text in enumerate(texts, first_index)]
        sources: list[list[int]] = []
        for first in range(0, len(parts), _TEXTS_AT_ONCE):
            with TOKENIZER_LOCK, self._source_language():
                sources += self._tokenizer(
                    parts[first : first + _TEXTS_AT_ONCE],
                    return_attention_mask=False,
                    verbose=False,
                    **self._truncation,
                )["input_ids"]
        for index, source in enumerate(sources, first_index):
            self._check(source, index)
        return sources

    def _part_to_read(self, text: str, index: int) -> str:
        if not self._truncation["truncation"]:
            refuse_huge(text, index, self._limit)
        size = self._limit * _CHARACTERS_PER_TOKEN
        return text[-size:] if self._tokenizer.truncation_side == "left" else text[:size]

    def _check(self, source: list[int], index: int) -> None:
        if len(source) > self._limit:
            raise too_long(index, self._limit)
        if not source:
            raise ValueError(f"The input at index {index} gives this tokenizer no token at all.")
        if self._vocabulary is not None and max(source) >= self._vocabulary:
            raise ValueError(
                f"The input at index {index} has the token "
                f"{self._tokenizer.convert_ids_to_tokens(max(source))!r}, which the tokenizer "
                "knows but the model does not."
            )

    @contextmanager
    def _source_language(self) -> Iterator[None]:
        if self._source is None:
            yield
            return
        before, self._tokenizer.src_lang = self._tokenizer.src_lang, self._source
        try:
            yield
        finally:
            self._tokenizer.src_lang = before

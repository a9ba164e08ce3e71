"""The tokens that texts use."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

Text = str | list[str]  # whole, or split into words
_BATCH = 1000


def get_texts_from_dataset(dataset: Any, key: str | tuple[str, str]) -> Iterator[Any]:
    """Yield a column of a `Dataset`, or of each split of a `DatasetDict`. Two give pairs."""
    for split in dataset.values() if isinstance(dataset, Mapping) else [dataset]:
        for row in split:
            yield row[key] if isinstance(key, str) else tuple(row[name] for name in key)


def survey(tokenizer: Any, texts: Iterable[Any]) -> tuple[set[int], list[Text]]:
    """The tokens used, and the first texts, to check a reduced tokenizer on."""
    if isinstance(texts, str | Mapping):
        raise TypeError("texts holds several texts. For a dataset, use get_texts_from_dataset.")
    singles = (single for index, text in enumerate(texts) for single in _singles(text, index))
    batch = sample = list(islice(singles, _BATCH))
    if not sample:
        raise ValueError("There are no texts. An iterator can be read only once.")
    used: set[int] = set()
    while batch:
        used.update(chain.from_iterable(tokenized(tokenizer, batch)))
        batch = list(islice(singles, _BATCH))
    return used, sample


def tokenized(tokenizer: Any, texts: Sequence[Text]) -> list[list[int]]:
    """The whole texts' tokens, and then those of the split ones."""
    rows = []
    with _keeping_presets(tokenizer):
        for is_split in False, True:
            if own := [text for text in texts if isinstance(text, list) == is_split]:
                rows += tokenizer(own, is_split_into_words=is_split, verbose=False)["input_ids"]
    return rows


@contextmanager
def _keeping_presets(tokenizer: Any) -> Iterator[None]:
    """A call clears the truncation and padding that `tokenizer.json` holds."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    presets = {name: getattr(backend, name, None) for name in ("truncation", "padding")}
    try:
        yield
    finally:
        for name, preset in presets.items():
            if preset:
                getattr(backend, f"enable_{name}")(**preset)


def _singles(text: Any, index: int, may_be_pair: bool = True) -> list[Text]:
    if isinstance(text, str):
        return [text]
    if isinstance(text, list | tuple):
        all_words = all(isinstance(each, str) for each in text)
        if may_be_pair and len(text) == 2 and (isinstance(text, tuple) or not all_words):
            return [single for side in text for single in _singles(side, index, False)]
        if all_words:
            return [list(text) or ""]
    raise TypeError(
        f"The text at index {index} has {text!r:.60}. Each is a string, a list of words, or a pair."
    )

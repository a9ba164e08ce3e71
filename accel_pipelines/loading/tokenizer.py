"""Loads a model's tokenizer, and pickles one so that it needs no files."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import transformers
from sentencepiece import SentencePieceProcessor

from accel_pipelines.languages.schemes import mark_unchosen_source
from accel_pipelines.loading.adapters import location_of
from accel_pipelines.loading.arguments import PipelineArguments

_FEWEST_PIECES = 3
_NORMALIZER = "punc_normalizer"  # Marian's may be a lambda.


def tokenizer_of(arguments: PipelineArguments) -> Any:
    tokenizer = arguments.preprocessors.get("tokenizer")
    if tokenizer is None:
        names = [name for name in (arguments.model, arguments.config) if isinstance(name, str)]
        tokenizer = next(iter(names), None) or arguments.model.config.name_or_path
    if tokenizer == "":
        raise ValueError("The model does not say which tokenizer it uses. Pass tokenizer=.")
    if not isinstance(tokenizer, str | tuple):
        return tokenizer
    shared = {key: value for key, value in arguments.model_kwargs.items() if _is_plain(value)}
    name, own = tokenizer if isinstance(tokenizer, tuple) else (tokenizer, shared)
    return load_tokenizer(name, {"use_fast": arguments.use_fast, **arguments.hub, **own})


def _is_plain(value: object) -> bool:
    """A tokenizer saves its arguments as JSON, which the model's objects would break."""
    return isinstance(value, str | int | float | None)


def load_tokenizer(name: str, options: Mapping[str, Any]) -> Any:
    name, options = location_of("tokenizer_config.json", name, options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    # Without its files, version 5 builds one that knows only the special tokens.
    if len(tokenizer) - len(tokenizer.get_added_vocab()) < _FEWEST_PIECES:
        raise OSError(f"{name} has no tokenizer's files. Save one there, or pass tokenizer=.")
    if "src_lang" not in options:
        mark_unchosen_source(tokenizer)
    return tokenizer


@dataclass(frozen=True)
class _WithoutFiles:
    """Unpickles as its tokenizer. The own pickle of one on SentencePiece holds only paths."""

    tokenizer: Any

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: own for name, own in vars(self.tokenizer).items() if name != _NORMALIZER}
        return _rebuilt, (type(self.tokenizer), state)


def _rebuilt(kind: type, state: dict[str, Any]) -> Any:
    tokenizer: Any = object.__new__(kind)
    vars(tokenizer).update(state)
    if hasattr(kind, "_setup_normalizer"):
        tokenizer._setup_normalizer()
    return tokenizer


def portable(tokenizer: Any) -> Any:
    """What to pickle in the tokenizer's place."""
    has_pieces = any(isinstance(own, SentencePieceProcessor) for own in vars(tokenizer).values())
    return _WithoutFiles(tokenizer) if has_pieces else tokenizer

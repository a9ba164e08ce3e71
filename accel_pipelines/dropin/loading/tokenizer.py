"""Loads a model's tokenizer, and pickles one so that it needs no files."""

import warnings
from collections.abc import Mapping
from typing import Any

import transformers
from sentencepiece import SentencePieceProcessor

from accel_pipelines.dropin.loading.adapters import location_of
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.translate.prompts.schemes import mark_unchosen_source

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


def _hush_marian() -> None:
    """It asks for sacremoses, for a normalizer that tokenizing never calls."""
    warnings.filterwarnings("ignore", "Recommended: pip install sacremoses", module="transformers")


def load_tokenizer(name: str, options: Mapping[str, Any]) -> Any:
    _hush_marian()
    name, options = location_of("tokenizer_config.json", name, options)
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    except (AttributeError, LookupError, RuntimeError, TypeError) as error:
        raise OSError(
            f"The tokenizer of {name} cannot be loaded. One of its files may be missing, or an "
            f"argument wrong ({type(error).__name__}: {error})."
        ) from error
    # Without its files, 4.57 may return False, and 5 builds one with only the special tokens.
    if tokenizer is False or len(tokenizer) - len(tokenizer.get_added_vocab()) < _FEWEST_PIECES:
        raise OSError(f"{name} has no tokenizer's files. Save one there, or pass tokenizer=.")
    if "src_lang" not in options:
        mark_unchosen_source(tokenizer)
    return tokenizer


def reduced_without_files(value: object) -> Any:
    """For `Pickler.reducer_override`. One on SentencePiece would pickle only its files' paths."""
    if not isinstance(value, transformers.PreTrainedTokenizerBase):
        return NotImplemented
    state = {name: own for name, own in vars(value).items() if name != _NORMALIZER}
    has_pieces = any(isinstance(own, SentencePieceProcessor) for own in state.values())
    return (_rebuilt, (type(value), state)) if has_pieces else NotImplemented


def _rebuilt(kind: type, state: dict[str, Any]) -> Any:
    tokenizer: Any = object.__new__(kind)
    vars(tokenizer).update(state)
    if hasattr(kind, "_setup_normalizer"):
        _hush_marian()
        tokenizer._setup_normalizer()
    return tokenizer

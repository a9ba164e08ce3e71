"""Token ids that objects hold in their attributes."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch import nn

Renumber = Callable[[int], int]

_IN_CONFIGS = re.compile(
    r"\w+_token_ids?|\w+_words_ids|\w*suppress_tokens|sequence_bias|(?:[be]os|pad|unk|mask)_index"
)
_IN_TOKENIZERS = re.compile(
    r"cur_lang_\w+|(?:prefix|suffix)_tokens|\w+_to_ids?|_added_tokens_encoder"
)
_KEYED_BY_ID = re.compile(r"\w*ids?_to_\w+|_added_tokens_decoder")
_SIZES = ("vocab_size", "decoder_vocab_size", "n_words")


def renumbered(value: Any, renumber: Renumber) -> Any:
    """Each whole number in it, at any depth. A mapping's keys are left alone, but for tuples."""
    if type(value) is int:
        return renumber(value)
    if type(value) in (list, tuple):
        return type(value)(renumbered(each, renumber) for each in value)
    if isinstance(value, Mapping):
        return {
            renumbered(key, renumber) if isinstance(key, tuple) else key: renumbered(own, renumber)
            for key, own in value.items()
        }
    return value


def ids_in_configs(model: nn.Module) -> set[int]:
    found: set[int] = set()

    def note(token: int) -> int:
        found.add(token)
        return token

    for settings in _settings_of(model):
        for name in filter(_IN_CONFIGS.fullmatch, settings):
            renumbered(settings[name], note)
    return found


def renumber_model(model: nn.Module, renumber: Renumber, old_size: int, new_size: int) -> None:
    """All but its tables. An id that was set while the model was reduced follows too."""
    for settings in _settings_of(model):
        for name in filter(_IN_CONFIGS.fullmatch, settings):
            settings[name] = renumbered(settings[name], renumber)
        _resize(settings, old_size, new_size)
    for module in model.modules():
        _resize(vars(module), old_size, new_size)
        if not isinstance(module, nn.Embedding) and "padding_idx" in vars(module):
            module.padding_idx = renumbered(module.padding_idx, renumber)


def renumber_tokenizer(tokenizer: Any, renumber: Renumber) -> None:
    """All but its back end."""
    attributes = vars(tokenizer)
    for name, value in attributes.items():
        if _KEYED_BY_ID.fullmatch(name) and isinstance(value, Mapping):
            attributes[name] = {renumber(token): piece for token, piece in value.items()}
        elif _IN_TOKENIZERS.fullmatch(name):
            attributes[name] = renumbered(value, renumber)


def _resize(attributes: dict[str, Any], old_size: int, new_size: int) -> None:
    attributes.update({name: new_size for name in _SIZES if attributes.get(name) == old_size})


def _settings_of(model: nn.Module) -> Iterator[dict[str, Any]]:
    """The parts of a model may share a config, or each have a copy."""
    configs = {
        id(config): config
        for module in model.modules()
        for name in ("config", "generation_config")
        if hasattr(config := vars(module).get(name), "to_dict")
    }
    for config in configs.values():
        yield vars(config)
        yield from (getattr(config, "task_specific_params", None) or {}).values()

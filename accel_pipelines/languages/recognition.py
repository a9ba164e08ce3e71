"""Finds out which of the known translators a decoder-only checkpoint is."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from accel_pipelines.languages.prompts import BASE, CHAT, TRANSLATE_GEMMA, TRANSLATORS, Interface


def interface_of(config: Any, tokenizer: Any) -> Interface:
    chat_template = str(getattr(tokenizer, "chat_template", None) or "")
    if "source_lang_code" in chat_template:
        return TRANSLATE_GEMMA
    known = _known(translator_name(config) or "")
    if known is not None and known.is_chat and not chat_template:
        raise ValueError(
            f"{translator_name(config)} needs its chat template, which this tokenizer lacks. Load "
            "the model's own tokenizer, with its chat_template.jinja if it has one."
        )
    return known or (CHAT if chat_template else BASE)


def translator_name(config: Any) -> str | None:
    """The first of the checkpoint's names that is a known translator's."""
    return None if config.is_encoder_decoder else next(filter(_known, _names(config)), None)


def _known(name: str) -> Interface | None:
    plain = re.sub("[_ ]", "-", name.lower().replace("+", "-plus"))
    fits = (each for key, each in TRANSLATORS.items() if re.search(f"(?<![a-z]){key}", plain))
    return next(fits, None)


def _names(config: Any) -> Iterator[str]:
    """A folder may have been renamed, and its files may still tell."""
    yield getattr(config, "translator_name", "")
    yield _last_part(place := str(config.name_or_path))
    if not os.path.isdir(place):
        return
    yield _last_part(os.path.realpath(place))
    with suppress(OSError, ValueError):
        stored = json.loads(Path(place, "config.json").read_bytes())
        yield _last_part(str(stored.get("_name_or_path", "")))
    with suppress(OSError, ValueError):
        card = Path(place, "README.md").read_text(encoding="utf-8")
        if title := re.search(r"(?m)^# +(?:Model Card for )?(.*)", card):
            yield title[1].strip().partition(" ")[0]


def _last_part(place: str) -> str:
    """In the hub's cache, that is `models--owner--name`."""
    return os.path.basename(re.sub(r"[/\\]snapshots[/\\]\w+$", "", place.rstrip("/\\")))

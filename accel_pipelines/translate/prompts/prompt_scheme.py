"""Tells a model its languages in a prompt: any decoder-only model, and others on request."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from accel_pipelines.languages.codes import COMMON, fitting, language_of, standard_tag
from accel_pipelines.languages.names import name_of, tag_of
from accel_pipelines.translate.prompts.chat import GEMMA_TEMPLATE, end_of_turn, user_turn
from accel_pipelines.translate.prompts.controls import ControlTokens
from accel_pipelines.translate.prompts.direction import (
    EXAMPLES,
    TERMS,
    TEXT,
    Direction,
    Instruction,
    LanguageRequest,
    Offer,
)
from accel_pipelines.translate.prompts.known_translators import (
    CHAT,
    TRANSLATE_GEMMA,
    Interface,
    interface_of,
    known_interface,
)
from accel_pipelines.translate.prompts.templates import fields_of

_KEYWORDS = {"source": "src_lang", "target": "tgt_lang"}
_MOST_KEPT = 256


class _PromptScheme(ABC):
    """Implements `Languages`, with the templates of an `Interface`."""

    forces_target = False

    def __init__(self) -> None:
        self._directions: dict[str, Direction] = {}

    @property
    @abstractmethod
    def interface(self) -> Interface: ...

    @abstractmethod
    def _instruction(
        self, own: Interface, fields: Mapping[str, str], takes_codes: bool, chat: str | None
    ) -> Instruction: ...

    def direct(self, request: LanguageRequest, complete: bool) -> Direction:
        key = repr((request.source, request.target, request.prompt, complete))
        if key not in self._directions:
            if len(self._directions) == _MOST_KEPT:
                self._directions.clear()
            self._directions[key] = self._direction(request, complete)
        return self._directions[key]

    def offers(self, request: LanguageRequest) -> list[Offer]:
        """A general model would try any language, and says nothing of which it knows."""
        languages = self.interface.languages.split() or COMMON
        return [Offer(languages, languages)]

    def _direction(self, request: LanguageRequest, complete: bool) -> Direction:
        own, pair = self.interface, (request.source, request.target)
        takes_codes = own.template == TRANSLATE_GEMMA.template
        chat_template = None
        if request.prompt is not None:
            own = Interface(
                request.prompt,
                own.is_chat,
                own.adds_start_token,
                own.stops_at_line_end,
                settings=own.settings,
            )
            takes_codes, chat_template = False, GEMMA_TEMPLATE if takes_codes else None
        needed = set(_KEYWORDS) if takes_codes else _needed(own.template)
        if (fields := _fields(own, needed, pair, complete)) is None:
            return Direction(own.settings, pair=pair)
        tags = [fields.get(f"{side}_code") for side in _KEYWORDS]
        if own.for_chinese and any(language_of(tag or "") in ("zh", "yue") for tag in tags):
            own = replace(own.for_chinese, settings=own.settings)
        instruction = self._instruction(own, fields, takes_codes, chat_template)
        source, target = (tag or code for tag, code in zip(tags, pair, strict=True))
        return Direction(own.settings, pair=(source, target), instruction=instruction)


class Prompting(_PromptScheme):
    """For a model here, whose tokenizer has the chat template."""

    def __init__(self, config: Any, tokenizer: Any) -> None:
        super().__init__()
        self._config, self._tokenizer = config, tokenizer

    @cached_property
    def _controls(self) -> ControlTokens:
        return ControlTokens.of(self._tokenizer)

    @cached_property
    def interface(self) -> Interface:
        interface = interface_of(self._config, self._tokenizer)
        if interface is not TRANSLATE_GEMMA:
            return interface
        tags = re.findall(r'"([a-z]{2,3}(?:-\w+)*)": *"[A-Z]', str(self._tokenizer.chat_template))
        return replace(interface, languages=" ".join(tags))

    def for_encoder(self, direction: Direction, prompt: str, complete: bool) -> Direction:
        """An encoder-decoder's direction, with the caller's prompt in its prefix's place."""
        fields = _fields(Interface(prompt), _needed(prompt), direction.pair, complete)
        params = {name: own for name, own in direction.task_params.items() if name != "prefix"}
        instruction = Instruction(prompt.format_map(fields), self._controls) if fields else None
        return replace(direction, task_params=params, instruction=instruction)

    def _instruction(
        self, own: Interface, fields: Mapping[str, str], takes_codes: bool, chat: str | None
    ) -> Instruction:
        tokenizer = self._tokenizer

        def content(template: str) -> Any:
            if not takes_codes:
                return template.format_map(fields)
            codes = {f"{side}_lang_code": fields[f"{side}_code"] for side in _KEYWORDS}
            return [{"type": "text", **codes, "text": TEXT}]

        def whole(template: str) -> str:
            if not own.is_chat:
                return content(template)
            turn = user_turn(tokenizer, content(template), chat)
            return turn + own.reply_start.format_map(fields)

        ends = [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
        if own.is_chat:
            ends += end_of_turn(tokenizer, content(own.template), chat, self._controls)
        return Instruction(
            whole(own.template),
            self._controls,
            own.adds_start_token and not own.is_chat,
            own.with_terms and whole(own.with_terms),
            own.term,
            own.insisting and whole(own.insisting),
            tuple(ends),
            own.stops_at_line_end,
            own.between_terms,
            own.with_examples and whole(own.with_examples),
            own.example.format_map(fields),
        )


class RemotePrompting(_PromptScheme):
    """For a model that is known only by its name, and whose server applies the chat template."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    @cached_property
    def interface(self) -> Interface:
        return known_interface(self._name) or CHAT

    def _instruction(
        self, own: Interface, fields: Mapping[str, str], takes_codes: bool, chat: str | None
    ) -> Instruction:
        def whole(template: str) -> str:
            """Servers share no way to start a reply, so that start ends the user's turn."""
            return "\n".join(filter(None, [template, own.reply_start])).format_map(fields)

        return Instruction(
            whole(own.template),
            ControlTokens({}),
            with_terms=own.with_terms and whole(own.with_terms),
            term=own.term,
            insisting=own.insisting and whole(own.insisting),
            between_terms=own.between_terms,
            with_examples=own.with_examples and whole(own.with_examples),
            example=own.example.format_map(fields),
        )


def _needed(template: str) -> set[str]:
    return {name.partition("_")[0] for name in fields_of(template)} & _KEYWORDS.keys()


def _fields(
    own: Interface, needed: set[str], pair: tuple[str | None, str | None], complete: bool
) -> dict[str, str] | None:
    """None if a language is missing, which a call may still bring."""
    fields, missing = {"text": TEXT, "terms": TERMS, "examples": EXAMPLES}, []
    for (side, keyword), code in zip(_KEYWORDS.items(), pair, strict=True):
        if code is not None and (side in needed or own.languages):
            tag = fields[f"{side}_code"] = _own_tag(code, own.languages.split(), keyword)
            if own.template != TRANSLATE_GEMMA.template:
                fields[f"{side}_language"] = own.names.get(tag) or name_of(tag)
            if own.for_chinese:
                fields[f"{side}_in_chinese"] = own.chinese_names.get(tag) or name_of(tag, "zh")
        elif side == "source" and own.unnamed_source is not None:
            fields["source_language"] = own.unnamed_source
        elif side in needed:
            missing.append(keyword)
    if missing and complete:
        raise ValueError(f"This model's prompt needs {' and '.join(missing)}, such as 'de'.")
    return None if missing else fields


def _own_tag(code: object, choices: list[str], keyword: str) -> str:
    if code in choices:
        return str(code)
    if isinstance(code, str) and (standard := standard_tag(code)) in choices:
        return str(standard)  # CLDR may have no name for it.
    tag = tag_of(code, keyword)
    if fits := fitting(tag, choices) if choices else [tag]:
        return fits[0]
    raise ValueError(
        f"This model has no {keyword}={code!r}. Choose from: {', '.join(sorted(choices))}. To try "
        "another language, pass a prompt of your own."
    )

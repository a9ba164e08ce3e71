"""How each kind of model is told which languages to translate between."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

from accel_pipelines.common.tasks import ANY_PAIR, Task
from accel_pipelines.common.wording import Option
from accel_pipelines.errors import warn
from accel_pipelines.languages.codes import (
    fitting,
    language_of,
    may_be_same_language,
    names_one_language,
    resolve_code,
    written_form,
)
from accel_pipelines.translate.prompts.direction import Direction, LanguageRequest, Offer, Tagging
from accel_pipelines.translate.prompts.known_translators import last_part
from accel_pipelines.translate.prompts.prompt_scheme import Prompting

ADAPTED_FOR = "adapted_for"  # in a config
_MARIAN_TAG, _MADLAD_TAG = r">>\w+<<", r"<2[a-z]{2,3}(_\w+)?>"
_INSTRUCTION = r"(?i)\s*translate\b[^:\n]{1,60}:"


class Languages(Protocol):
    forces_target: bool  # whether `forced_bos_token_id` names a language

    def direct(self, request: LanguageRequest, complete: bool) -> Direction:
        """Unless `complete`, a language may still be missing: a call can bring it."""

    def offers(self, request: LanguageRequest) -> list[Offer]: ...


def languages_of(task: Task, config: Any, tokenizer: Any) -> Languages:
    languages: Languages = (prompting := Prompting(config, tokenizer))
    if config.is_encoder_decoder:
        languages = _WithAnyPrompt(_scheme_of(task, config, tokenizer), prompting)
    learnt = getattr(config, ADAPTED_FOR, None)
    return _Adapted(languages, learnt) if learnt else languages


class _Adapted:
    """A model that `adapt` wrote has the pair and the prompt that it learnt as defaults."""

    def __init__(self, scheme: Languages, learnt: Mapping[str, str | None]) -> None:
        self._scheme, self._has_warned = scheme, False
        self._source, self._target, self._prompt = map(
            learnt.get, ("src_lang", "tgt_lang", "prompt")
        )
        self.forces_target = scheme.forces_target

    def direct(self, request: LanguageRequest, complete: bool) -> Direction:
        sides = (request.source, self._source), (request.target, self._target)
        if all(may_be_same_language(*side) for side in sides):
            target = request.target or (self._target if request.forced_token is None else None)
            prompt = request.prompt or (None if request.own_prefix else self._prompt)
            source = request.source or self._source
            return self._scheme.direct(
                replace(request, source=source, target=target, prompt=prompt), complete
            )
        direction = self._scheme.direct(request, complete)
        if request.may_guess and not self._has_warned:
            self._has_warned = True
            warn(
                f"This model was adapted for {self._source} to {self._target}, so it may be worse "
                "than its base model at other pairs."
            )
        return direction

    def offers(self, request: LanguageRequest) -> list[Offer]:
        return [Offer(*([code] if code else [] for code in (self._source, self._target)))]


class _WithAnyPrompt:
    """An encoder-decoder's own scheme, and the caller's prompt if there is one."""

    def __init__(self, scheme: Languages, prompting: Prompting) -> None:
        self._scheme, self._prompting = scheme, prompting
        self.forces_target = scheme.forces_target

    def direct(self, request: LanguageRequest, complete: bool) -> Direction:
        if request.prompt is None:
            return self._scheme.direct(request, complete)
        # A prompt stands in for a prefix, but MADLAD still needs its tag.
        own_prefix = request.own_prefix or not isinstance(self._scheme, _Madlad)
        direction = self._scheme.direct(replace(request, own_prefix=own_prefix), complete)
        return self._prompting.for_encoder(direction, request.prompt, complete)

    def offers(self, request: LanguageRequest) -> list[Offer]:
        return self._scheme.offers(request)


def _scheme_of(task: Task, config: Any, tokenizer: Any) -> Languages:
    pairs = {
        Task.parse(name): dict(params)
        for name, params in (getattr(config, "task_specific_params", None) or {}).items()
        if re.fullmatch("translation_.+_to_.+", name)
    }
    if len(getattr(config, "langs", None) or ()) == 2:  # FSMT
        return _Marian(tokenizer, config.langs[0], config.langs[1], [])
    if hasattr(tokenizer, "supported_language_codes"):
        tags = _marian_tags(tokenizer)
        return _Marian(tokenizer, tokenizer.source_lang, tokenizer.target_lang, tags)
    if hasattr(tokenizer, "src_lang"):
        if not (codes := source_codes(tokenizer)):
            kind = type(tokenizer).__name__
            raise ValueError(f"This {kind} has no language tokens to translate with.")
        return _LanguageTokens(tokenizer, codes, translation_directions(config))
    if config.model_type.endswith("t5") and (tags := _madlad_tags(tokenizer)):
        return _Madlad(tags)
    if pairs:
        return _TaskPrefixes(pairs, optional=task.name.lower() == ANY_PAIR)
    return _Undeclared(warns=not hasattr(config, ADAPTED_FOR))


class _Unchosen(str):
    """A tokenizer's built-in source language, until someone assigns one."""


def mark_unchosen_source(tokenizer: Any) -> None:
    """Multilingual tokenizers start out as English, whether or not anyone meant that."""
    source = getattr(tokenizer, "src_lang", None)
    if isinstance(source, str) and language_of(source) in ("en", "eng"):
        tokenizer.src_lang = _Unchosen(source)


def chosen_on(tokenizer: Any) -> dict[str, str]:
    """The languages that someone set on a tokenizer, by keyword."""
    codes = {name: getattr(tokenizer, name, None) for name in ("src_lang", "tgt_lang")}
    return {name: code for name, code in codes.items() if type(code) is str}


def source_codes(tokenizer: Any) -> dict[str, int]:
    """What its `src_lang` may be set to, with their tokens."""
    if not hasattr(tokenizer, "src_lang"):
        return {}
    added = {
        token: index
        for token, index in tokenizer.get_added_vocab().items()
        if re.fullmatch("[a-z]{2,3}_[A-Z][A-Za-z]{1,3}", token)
    }
    return {**getattr(tokenizer, "lang_code_to_id", {}), **added}


class _LanguageTokens:
    """mBART, M2M100 and NLLB: a token marks the source, and another is forced first."""

    forces_target = True

    def __init__(self, tokenizer: Any, codes: Mapping[str, int], directions: str | None) -> None:
        self._tokenizer = tokenizer
        self._codes = codes
        self._by_token = {token: code for code, token in codes.items()}
        english = fitting("en", codes)
        self._sources = english if directions == "one-to-many" else list(codes)
        self._targets = english if directions == "many-to-one" else list(codes)

    def direct(self, request: LanguageRequest, complete: bool) -> Direction:
        # An mBART tuned for one pair starts its output with that language's token.
        built_in = self._by_token.get(request.start_token or -1)
        targets = [built_in] if built_in else self._targets

        source = request.source or self._tokenizer.src_lang
        needs_source = request.target and len(self._sources) > 1 and not built_in
        if isinstance(source, _Unchosen) and needs_source:
            source = None
        if source or complete:
            source = resolve_code(source, self._sources, "src_lang")

        if request.target is None and request.forced_token is not None:
            self._check_forced(request.forced_token, targets)
            pair = source, self._by_token.get(request.forced_token)
            return Direction(source=source, forced_token=request.forced_token, pair=pair)
        if request.target is not None:
            target = self._agreed(request.target, request.forced_token, targets, "tgt_lang")
        elif not complete or (built_in and not self._tokenizer.tgt_lang):
            return Direction(source=source, pair=(source, built_in))
        else:
            target = self._standing_target(request.configured_token, targets)
        return Direction(source=source, forced_token=self._codes[target], pair=(source, target))

    def offers(self, request: LanguageRequest) -> list[Offer]:
        built_in = self._by_token.get(request.start_token or -1)
        if built_in:  # It was tuned for one pair, whose source only its tokenizer may tell.
            return [
                Offer([*filter(None, [chosen_on(self._tokenizer).get("src_lang")])], [built_in])
            ]
        return [Offer(self._sources, self._targets)]

    def _check_forced(self, token: int, targets: list[str]) -> None:
        """A token that was added to the vocabulary may be a language of the caller's own."""
        tokenizer = self._tokenizer
        if token in self._by_token:
            resolve_code(self._by_token[token], targets, "tgt_lang")
        elif token not in tokenizer.get_added_vocab().values() or token in (
            getattr(tokenizer, f"{name}_token_id") for name in ("unk", "pad", "bos", "eos")
        ):
            raise ValueError(
                f"forced_bos_token_id={token} is not a language's token. Pass tgt_lang, and choose "
                f"from: {', '.join(sorted(targets))}."
            )

    def _standing_target(self, configured: int | None, targets: list[str]) -> str:
        if configured is not None and configured == self._tokenizer.unk_token_id:
            self._check_forced(configured, targets)
        if configured not in self._by_token:
            configured = None
        if self._tokenizer.tgt_lang:
            return self._agreed(self._tokenizer.tgt_lang, configured, targets, "tokenizer.tgt_lang")
        if configured is not None:
            return resolve_code(self._by_token[configured], targets, "tgt_lang")
        return resolve_code(_only(targets), targets, "tgt_lang")

    def _agreed(self, code: str, token: int | None, targets: list[str], keyword: str) -> str:
        target = resolve_code(code, targets, keyword)
        if token not in (None, self._codes[target]):
            raise ValueError(
                f"{keyword}={code!r} conflicts with forced_bos_token_id={token} "
                f"({self._by_token.get(token or -1, 'no language')}). Set only one of them."
            )
        return target


def _marian_tags(tokenizer: Any) -> list[str]:
    """The tokenizer's own list is empty when source and target have separate vocabularies."""
    return [token for token in tokenizer.encoder if re.fullmatch(">>.+<<", token)]


class _Marian:
    """One pair, or several targets that a `>>xxx<<` tag before the text chooses from."""

    forces_target = False

    def __init__(
        self, tokenizer: Any, source: str | None, target: str | None, tags: list[str]
    ) -> None:
        self._tokenizer, self._tags = tokenizer, tags
        self._sources, self._targets = (
            declared.split("+") if isinstance(declared, str) else []
            for declared in (source, target)
        )

    def direct(self, request: LanguageRequest, complete: bool) -> Direction:
        source = request.source or getattr(self._tokenizer, "src_lang", None)
        target = request.target or getattr(self._tokenizer, "tgt_lang", None)
        if all(map(names_one_language, self._sources)):  # A group's members are not listed.
            _check_declared(source, self._sources, "src_lang")
        source = source or _only(self._sources)
        if len(self._tags) > 1 or (self._tags and fitting(target or "", self._tags)):
            return self._tagged(source, target)
        _check_declared(target, self._targets, "tgt_lang")
        if target and "-" in written_form(target) and not fitting(target, self._targets):
            warn(f"This model cannot be told a script, so it may not write that of {target}.")
        return Direction(pair=(source, target or _only(self._targets)))

    def offers(self, request: LanguageRequest) -> list[Offer]:
        sources, targets = (
            own if all(map(names_one_language, own)) else []
            for own in (self._sources, self._targets)
        )
        return [Offer(sources, self._tags if len(self._tags) > 1 else targets)]

    def _tagged(self, source: str | None, target: str | None) -> Direction:
        """A model for one pair has tags for scripts and dialects. A group's name chooses none."""
        tags, declared = self._tags, _only(self._targets)
        if declared and fitting(declared, tags):
            target, allowed = target or declared, tags
        else:
            target = None if target and fitting(target, self._targets) == [declared] else target
            allowed = [tag for tag in tags if not target or fitting(target, [tag])]
        missing = f"This model needs {Option.TO}. Choose from: {', '.join(sorted(tags))}."
        tag = target and resolve_code(target, tags, "tgt_lang")
        return Direction(tagging=Tagging(_MARIAN_TAG, tag, allowed, missing), pair=(source, target))


def _only(codes: list[str]) -> str | None:
    return codes[0] if len(codes) == 1 else None


def _check_declared(code: str | None, choices: list[str], keyword: str) -> None:
    if code is not None and choices and code not in choices:
        resolve_code(language_of(code) if isinstance(code, str) else code, choices, keyword)


def _madlad_tags(tokenizer: Any) -> list[str]:
    if tokenizer.convert_tokens_to_ids("<2en>") in (None, tokenizer.unk_token_id):
        return []
    return sorted(token for token in tokenizer.get_vocab() if re.fullmatch(_MADLAD_TAG, token))


class _Madlad:
    """It finds the source itself, and a `<2xx>` tag before the text names the target."""

    forces_target = False

    def __init__(self, tags: list[str]) -> None:
        self._tags = tags

    def direct(self, request: LanguageRequest, complete: bool) -> Direction:
        pair = request.source, request.target
        if request.own_prefix:
            return Direction(pair=pair)
        tag = request.target and resolve_code(request.target, self._tags, "tgt_lang")
        missing = f"This model needs {Option.TO}, or a tag such as <2de> before each text."
        tagging = Tagging(_MADLAD_TAG, tag, [tag] if tag else [], missing, strict=False)
        return Direction(tagging=tagging, pair=pair)

    def offers(self, request: LanguageRequest) -> list[Offer]:
        return [Offer(self._tags, self._tags)]


class _TaskPrefixes:
    """T5: the config lists its pairs, each with a prefix and settings."""

    forces_target = False

    def __init__(self, pairs: Mapping[Task, Mapping[str, Any]], optional: bool) -> None:
        self._pairs, self._optional, self._has_warned = pairs, optional, False

    def direct(self, request: LanguageRequest, complete: bool) -> Direction:
        if (self._optional or request.own_prefix) and not (request.source or request.target):
            return Direction()
        fits = [
            pair
            for pair in self._pairs
            if _fits(request.source, pair.source) and _fits(request.target, pair.target)
        ]
        pairs = (f"{pair.source} to {pair.target}" for pair in self._pairs)
        listed = f"It has: {', '.join(pairs)}."
        if not fits:
            return self._unlisted(request, listed)
        if len(fits) > 1 and not request.may_guess:
            raise ValueError(f"This model needs {Option.FROM} and {Option.TO}. {listed}")
        if len(fits) > 1 and not self._has_warned:
            self._has_warned = True
            warn(f"Without {Option.TO}, this model runs {fits[0].name}. {listed}")
        return Direction(self._pairs[fits[0]], pair=(fits[0].source, fits[0].target))

    def offers(self, request: LanguageRequest) -> list[Offer]:
        return [Offer([str(pair.source)], [str(pair.target)]) for pair in self._pairs]

    def _unlisted(self, request: LanguageRequest, listed: str) -> Direction:
        """A model that was tuned for another pair keeps its first config."""
        pair = request.source, request.target
        if request.own_prefix:
            return Direction(pair=pair)
        missing = (
            f"This model has no pair from {pair[0] or 'any'} to {pair[1] or 'any'}. {listed} If it "
            f"was tuned for another, give its instruction as {Option.PROMPT}."
            + " Or set `pipe.prefix` to it, or to ''."
            * request.may_guess
        )
        if not request.may_guess:
            raise ValueError(missing)
        return Direction(tagging=Tagging(_INSTRUCTION, missing=missing), pair=pair)


def _fits(code: str | None, choice: str | None) -> bool:
    return code is None or bool(fitting(str(code), [str(choice)]))


class _Undeclared:
    """A model that says nothing of its languages is taken to have one pair."""

    forces_target = False

    def __init__(self, warns: bool) -> None:
        self._warns = warns
        self._warned_of: tuple[str | None, str | None] | None = None

    def direct(self, request: LanguageRequest, complete: bool) -> Direction:
        pair = request.source, request.target
        if self._warns and any(pair) and not request.own_prefix and pair != self._warned_of:
            self._warned_of = pair
            warn(
                f"This model does not declare its languages, so {pair[0]} to {pair[1]} can be "
                f"neither checked nor chosen. If it needs an instruction, pass {Option.PROMPT}."
                + " Or set `pipe.prefix`."
                * request.may_guess
            )
        return Direction(pair=pair)

    def offers(self, request: LanguageRequest) -> list[Offer]:
        return [Offer()]


def translation_directions(config: Any) -> str | None:
    """Two mBART-50 checkpoints keep all fifty codes, and say only by name which they learnt."""
    named = re.search("one-to-many|many-to-one", last_part(config.name_or_path))
    return getattr(config, "translation_directions", named and named[0])

"""A model for one pair: sentences in, and text with its warning signs out."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.common.digests import digest_of
from accel_pipelines.engine.request import (
    GenerationRequest,
    Hypothesis,
    Prompt,
    length_limit,
    token_list,
    with_limit,
)
from accel_pipelines.engine.scoring import Scores
from accel_pipelines.languages.conversion import Conversion
from accel_pipelines.translate.model import (
    STORED_NAMES,
    Links,
    OnOutput,
    Output,
    QualitySignals,
    Query,
    early_outputs,
)
from accel_pipelines.translate.on_engine.alignment import PROBES, Forced, aligning_heads, links_of
from accel_pipelines.translate.on_engine.decoder_only import PromptedModel
from accel_pipelines.translate.on_engine.inputs import (
    TOKENIZER_LOCK,
    plain_tokens,
    positions_of,
    token_limit,
)
from accel_pipelines.translate.on_engine.interfaces import GenerationRunner
from accel_pipelines.translate.on_engine.outputs import is_cut, text_of
from accel_pipelines.translate.on_engine.prompt_encoder import within_frame
from accel_pipelines.translate.on_engine.quality_signals import signs_of
from accel_pipelines.translate.on_engine.resolved_options import ResolvedOptions
from accel_pipelines.translate.on_engine.unknown_capitals import UnknownCapitals
from accel_pipelines.weights.configs import generation_defaults
from accel_pipelines.weights.tokenizer import vocabulary_digest

_Result = TypeVar("_Result")
_SPARE_TOKENS = 10  # An output may have twice its source's tokens, and these.
_MOST_SCORED = 1024  # tokens of an output
_START_AND_END = "decoder_start_token_id", "eos_token_id"
_WITH_CAPITAL_NOUNS = ("de", "lb")


class ForcedTokens(NamedTuple):
    """Those of a query and of a given translation."""

    source: list[int]  # for an encoder
    given: list[int]  # to the decoder, before it writes
    output: list[int]  # with its end


@dataclass(frozen=True)
class _ConfigAlone:
    """The part of a runner that a model needs until it is asked for answers."""

    config: Any
    can_score: bool

    def load_weights(self) -> None:
        """It has none."""


class SentenceModel:
    """Implements `TranslationModel`."""

    gives_replies = False
    _conversion: Conversion | None = None

    def __init__(self, runner: GenerationRunner, tokenizer: Any, call: ResolvedOptions) -> None:
        self._runner, self._tokenizer = runner, tokenizer
        self._call = call
        self.target_name: str | None = call.options.get("tgt_lang") or call.direction.pair[1]
        self.source, self.target = call.languages
        capital_nouns = self.target in _WITH_CAPITAL_NOUNS
        self._capitals = UnknownCapitals(runner, tokenizer, call, self.tokens, capital_nouns)
        self.longest = self._longest_sentence()
        if self.longest < 1 and call.direction.instruction:
            raise ValueError("The prompt leaves a sentence no room in this model. Shorten it.")

    def _longest_sentence(self) -> int:
        config = self._runner.config
        if not config.is_encoder_decoder:  # Its positions hold the output too.
            encoder = self._call.prompt_encoder(self._tokenizer, config)
            return (encoder.positions - len(encoder.frame) - _SPARE_TOKENS) // 3
        limits = [token_limit(config), self._tokenizer.model_max_length]
        if positions := positions_of(config, "decoder"):
            limits.append((positions - _SPARE_TOKENS) // 2)
        # The prefix and the special tokens take their share.
        return min(limits) - len(self._encode(["."])[0])

    def takes(self, query: Query) -> bool:
        return query.is_plain

    @property
    def special_tokens(self) -> list[str]:
        if instruction := self._call.direction.instruction:
            return list(instruction.controls.ids)
        return [str(token) for token in self._tokenizer.all_special_tokens]

    @property
    def forced_first_token(self) -> int | None:
        """The target's, for a model with languages' tokens."""
        return self._call.direction.forced_token

    @property
    def tokenizers_source(self) -> str | None:
        """The source's code in such a model's tokenizer."""
        return self._call.direction.source

    @property
    def device_type(self) -> str:
        return self._runner.device_type

    @property
    def threads(self) -> int | None:
        return self._runner.threads

    @property
    def shares_batches(self) -> bool:
        return self._runner.shares_batches(self._call.settings)

    def use_threads(self, threads: int) -> None:
        self._runner.use_threads(threads)

    def heavy_parts(self) -> Sequence[object]:
        self._runner.load_weights()
        return self._tokenizer, self._runner

    def without_weights(self) -> "SentenceModel":
        """A call's callbacks and tensors stay behind too."""
        given = self._call.options.items()
        options = {name: own for name, own in given if isinstance(own, str | int)}
        call = replace(self._call, options=options, settings={})
        runner = cast(GenerationRunner, _ConfigAlone(self._runner.config, self.can_score))
        return self._on(runner, call)

    def _on(self, runner: GenerationRunner, call: ResolvedOptions) -> "SentenceModel":
        """Never of a caller's own steps, which need the pipeline."""
        kind = _PromptedSentenceModel if self.gives_replies else SentenceModel
        model = kind(runner, self._tokenizer, call)
        model.target_name = self.target_name
        return model

    @property
    def conditioning(self) -> object:
        first = token_list(self._call.settings.get("forced_bos_token_id"))
        return self._runner, self._encode(["."]), first, self._conversion

    def convert_outputs(self, conversion: Conversion | None, target_name: str) -> None:
        self._conversion, self.target_name = conversion, target_name

    def tokens(self, text: str) -> list[int]:
        return plain_tokens(self._tokenizer, text)

    def count_tokens(self, text: str) -> int:
        return len(self.tokens(text))

    def can_read(self, text: str) -> bool:
        return self._tokenizer.unk_token_id not in self.tokens(text)

    def translate(self, queries: Sequence[Query]) -> list[Output]:
        return [best for best, *_ in self._outputs(queries, early_outputs.get())]

    def alternatives(self, queries: Sequence[Query], count: int) -> list[list[Output]]:
        settings = dict(self._call.settings, num_return_sequences=count, do_sample=False)
        settings["num_beams"] = max(count, settings.get("num_beams") or 1)
        model = self._on(self._runner, replace(self._call, settings=settings))
        model._conversion = self._conversion
        return model._outputs(queries, None)

    def _outputs(self, queries: Sequence[Query], on_output: OnOutput | None) -> list[list[Output]]:
        """A sentence's length limit follows from its own length, and not from its neighbours'."""
        call, tokenizer = self._call, self._tokenizer
        sources, unknown = self._encode([each.text for each in queries]), tokenizer.unk_token_id
        limits = [self._room_for(len(source)) for source in sources]
        size, seeds = call.options.get("batch_size"), self._seeds(queries)
        early: dict[int, list[Output]] = {}

        def output(index: int, found: Hypothesis) -> Output:
            if unknown in found.tokens[1:]:
                text, has_unknown = self._capitals.restored(sources[index], found)
            else:
                text, has_unknown = text_of(found, tokenizer, call.options), False
            cut = is_cut(found, with_limit(call.settings, limits[index]))
            return Output(self._conversion(text) if self._conversion else text, cut, has_unknown)

        def on_finished(index: int, found: list[Hypothesis]) -> None:
            if on_output and unknown not in found[0].tokens[1:]:  # That would need the model again.
                early[index] = [output(index, found[0])]
                on_output(queries[index], early[index][0])

        job = GenerationRequest(
            sources, call.settings, False, size, limits, seeds, on_finished=on_finished
        )
        results = enumerate(self._runner.generate(job))
        return [early.get(at) or [output(at, each) for each in own] for at, own in results]

    @property
    def can_score(self) -> bool:
        return self._runner.can_score

    def score(self, pairs: Sequence[tuple[Query, str]]) -> list[QualitySignals]:
        return self._force(pairs, lambda _, *forced: signs_of(*forced))

    @property
    def can_align(self) -> bool:
        return self.can_score and self._runner.config.is_encoder_decoder

    def align(self, pairs: Sequence[tuple[Query, str]]) -> list[Links]:
        if (heads := self._aligning_heads) is None:
            return [[] for _ in pairs]

        def links(index: int, scores: Scores, pieces: list[str], first: int) -> Links:
            if (forced := self._forced(pairs[index], scores, pieces, first)) is None:
                return []
            return np.ceil(1000 * links_of(forced, heads)).astype(int).tolist()

        return self._force(pairs, links)

    @cached_property
    def _aligning_heads(self) -> Array | None:
        probes = [(Query(source), translation) for source, translation in PROBES]
        found = self._force(probes, lambda index, *own: self._forced(probes[index], *own))
        return aligning_heads(found) if all(found) else None

    def _forced(
        self, pair: tuple[Query, str], scores: Scores, pieces: list[str], first: int
    ) -> Forced | None:
        if scores.attention is None:
            return None
        attention = scores.attention[..., first : first + len(pieces)]
        query, text = pair
        return Forced(attention, query.text, text, pieces, self._pieces(self._target_tokens(text)))

    def _pieces(self, tokens: list[int]) -> list[str]:
        with TOKENIZER_LOCK:
            return self._tokenizer.convert_ids_to_tokens(tokens)

    def _force(
        self,
        pairs: Sequence[tuple[Query, str]],
        read: Callable[[int, Scores, list[str], int], _Result],
    ) -> list[_Result]:
        """One teacher-forced pass. `read` gets the sentence's own pieces, and where they start."""
        frame, forced = self._encode(["."])[0], self.forced_tokens(pairs)
        positions = positions_of(self._runner.config, "decoder") or _MOST_SCORED
        outputs = [output[: positions - len(given)] or given for _, given, output in forced]

        def reduce(index: int, scores: Scores) -> _Result:
            own = within_frame(frame, source := forced[index].source)
            return read(index, scores, self._pieces(source[own]), own.start)

        prompts = [
            Prompt(index, source, 0, prompt_tokens=given)
            for index, (source, given, _) in enumerate(forced)
        ]
        return self._runner.score(prompts, outputs, reduce)

    def forced_tokens(self, pairs: Sequence[tuple[Query, str]]) -> list[ForcedTokens]:
        settings = self._call.settings
        start, end = (token_list(settings.get(name))[:1] for name in _START_AND_END)
        given = [*(start or token_list(settings.get("bos_token_id")))]
        given += token_list(settings.get("forced_bos_token_id"))[:1]
        sources = self._encode([query.text for query, _ in pairs])
        return [
            ForcedTokens(source, given, [*self._target_tokens(text), *end])
            for source, (_, text) in zip(sources, pairs, strict=True)
        ]

    def _target_tokens(self, text: str) -> list[int]:
        """Marian has a vocabulary for each side. One with languages' tokens has only one."""
        if self._call.direction.source is not None:
            return self.tokens(text)
        with TOKENIZER_LOCK:
            found = self._tokenizer(text_target=text, add_special_tokens=False, verbose=False)
        return found["input_ids"]

    def _seeds(self, queries: Sequence[Query]) -> list[int] | None:
        return [each.seed for each in queries] if self._call.settings.get("do_sample") else None

    def _encode(self, sentences: Sequence[str]) -> list[list[int]]:
        return self._call.encode(sentences, self._tokenizer, self._runner.config, 0)

    def _room_for(self, tokens: int) -> int:
        own, needed = length_limit(self._call.settings) - 1, 2 * tokens + _SPARE_TOKENS
        if needed <= own:
            return own
        rounded = 1 << (needed - 1).bit_length()  # Outside the engine, a batch has one limit.
        return min(rounded, positions_of(self._runner.config, "decoder") or rounded)

    def description(self) -> dict[str, Any]:
        call, facts, defaults = self._call, self._runner.facts(), generation_defaults()
        settings = {
            name: value
            for name, value in json.loads(json.dumps(call.settings, default=_described)).items()
            if value not in (None, defaults.get(name)) and name != "use_cache"
        }
        tagging = call.direction.tagging
        # The first release sent no tag to MADLAD, so what it stored for that model is wrong.
        tag = (tagging.tag or "") if tagging and not tagging.strict else ""
        return {
            "model": facts.weights_digest,
            "tokenizer": vocabulary_digest(self._tokenizer),
            "source language": call.direction.source or self.source,
            "target language": self.target_name,
            "prefix": tag + call.prefix,
            "accelerator": STORED_NAMES.get(facts.accelerator, facts.accelerator),
            "precision": facts.precision,
            "shortlist": digest_of(facts.shortlist) if facts.shortlist else None,
            "clean_up_tokenization_spaces": bool(call.options.get("clean_up_tokenization_spaces")),
            **({"adapter": True} if facts.has_adapter else {}),
            **({"conversion": self._conversion.name} if self._conversion else {}),
            **self._prompt_description(),
            **settings,
        }

    def _prompt_description(self) -> dict[str, str]:
        """The digest comes first, since a message shows only the start."""
        if (instruction := self._call.direction.instruction) is None:
            return {}
        digest = digest_of([instruction.prompt, instruction.adds_special_tokens])[:12]
        return {"prompt": f"{digest}: {self._call.options.get('prompt') or 'the usual one'}"}


class _PromptedSentenceModel(SentenceModel):
    """A decoder-only model."""

    gives_replies = True

    @cached_property
    def _model(self) -> PromptedModel:
        return PromptedModel(self._runner, self._tokenizer, self._call)

    def takes(self, query: Query) -> bool:
        if not self._model.instruction.has_a_form_for(query):
            return False
        room = self._model.encoder.positions - len(self._prompt(query))
        return room >= 2 * len(self.tokens(query.text)) + _SPARE_TOKENS

    def _outputs(self, queries: Sequence[Query], on_output: OnOutput | None) -> list[list[Output]]:
        model = self._model
        # Its tokenizer may need many more tokens for another script than for English.
        limits = [self._room_for(2 * len(self.tokens(each.text))) for each in queries]
        unknown = self._tokenizer.unk_token_id
        if unknown in self._call.settings["eos_token_id"]:  # GPT-2 has one token for both.
            unknown = None
        written = self._conversion or str

        def output(reply: Hypothesis, cut: bool) -> Output:
            return Output(written(model.text_of(reply)), cut, unknown in reply.tokens)

        found = model.replies(
            list(map(self._prompt, queries)),
            limits,
            self._seeds(queries),
            on_reply=on_output and (lambda at, *reply: on_output(queries[at], output(*reply))),
        )
        return [[output(*each) for each in own] for own in found]

    def score(self, pairs: Sequence[tuple[Query, str]]) -> list[QualitySignals]:
        encoder, prompts, outputs = self._model.encoder, [], []
        for index, (query, text) in enumerate(pairs):
            prompts.append(Prompt(index, (), 0, prompt_tokens=(given := self._prompt(query))))
            tokens = (
                encoder.text_tokens(text) or token_list(self._call.settings["eos_token_id"])[:1]
            )
            outputs.append(tokens[: encoder.positions - len(given)])
        return self._runner.score(prompts, outputs, lambda _, scores: signs_of(scores, (), 0))

    def forced_tokens(self, pairs: Sequence[tuple[Query, str]]) -> list[ForcedTokens]:
        """A reply that follows a label starts with a space, and ends as the model's turn does."""
        instruction, encoder = self._model.instruction, self._model.encoder
        gap = " " * instruction.prompt.endswith(":")
        if instruction.stops_at_line_end:
            tail, end = "\n", []
        else:
            tail, end = (
                "",
                [*token_list(self._call.settings["eos_token_id"]), *instruction.end_tokens],
            )
        return [
            ForcedTokens(
                [], self._prompt(query), encoder.continuation(gap + text + tail) + end[-1:]
            )
            for query, text in pairs
        ]

    def _prompt(self, query: Query) -> list[int]:
        return self._model.encoder.tokens(query._replace(text=self._call.prefix + query.text))


def sentence_model_on(
    runner: GenerationRunner, tokenizer: Any, call: ResolvedOptions
) -> SentenceModel:
    kind = SentenceModel if runner.config.is_encoder_decoder else _PromptedSentenceModel
    return kind(runner, tokenizer, call)


def _described(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return getattr(value, "__qualname__", type(value).__qualname__)

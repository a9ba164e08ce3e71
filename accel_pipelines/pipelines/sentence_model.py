"""A translation pipeline as jobs use it: sentences in, and text with its warning signs out."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from accel_pipelines.accelerators.runner_protocols import GenerationRunner
from accel_pipelines.common.compat import generation_defaults
from accel_pipelines.engine.request import GenerationRequest, length_limit, with_limit
from accel_pipelines.languages.codes import short_code
from accel_pipelines.loading.checkpoint import Checkpoint
from accel_pipelines.loading.digests import digest_of
from accel_pipelines.loading.tokenizer import pickled_without_files
from accel_pipelines.pipelines.call import Call
from accel_pipelines.pipelines.inputs import TOKENIZER_LOCK, positions_of, token_limit
from accel_pipelines.pipelines.outputs import is_cut, text_of
from accel_pipelines.pipelines.unknown_capitals import UnknownCapitals

_SPARE_TOKENS = 10  # An output may have twice its source's tokens, and these.
_WITH_CAPITAL_NOUNS = ("de", "lb")


class Output(NamedTuple):
    text: str
    cut: bool = False
    has_unknown: bool = False


class SentenceModel:
    """All that jobs see of a pipeline."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        runner: GenerationRunner,
        tokenizer: Any,
        call: Call,
    ) -> None:
        self._checkpoint, self._runner, self._tokenizer = checkpoint, runner, tokenizer
        self._call = call
        source, target = call.direction.pair
        self.target_name: str | None = call.options.get("tgt_lang") or target
        self.source, self.target = (code and short_code(code) for code in (source, target))
        capital_nouns = self.target in _WITH_CAPITAL_NOUNS
        self._capitals = UnknownCapitals(runner, tokenizer, call, self.tokens, capital_nouns)

        limits = [token_limit(checkpoint.config), tokenizer.model_max_length]
        if positions := positions_of(checkpoint.config, "decoder"):
            limits.append((positions - _SPARE_TOKENS) // 2)
        # The prefix and the special tokens take their share.
        self.longest: int = min(limits) - len(self._encode(["."])[0])

    @property
    def special_tokens(self) -> list[str]:
        return [str(token) for token in self._tokenizer.all_special_tokens]

    @property
    def device_type(self) -> str:
        return self._checkpoint.device.type

    @property
    def threads(self) -> int | None:
        """As the caller gave them."""
        return self._runner.threads

    def use_threads(self, threads: int) -> None:
        self._runner.use_threads(threads)

    def pickled(self) -> bytes:
        """With the weights, so that another machine needs no files."""
        self._checkpoint.model  # noqa: B018 - loads them
        return pickled_without_files(self)

    def tokens(self, text: str) -> list[int]:
        with TOKENIZER_LOCK:
            return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def can_read(self, text: str) -> bool:
        return self._tokenizer.unk_token_id not in self.tokens(text)

    def translate(self, sentences: Sequence[str]) -> list[Output]:
        """A sentence's length limit follows from its own length, and not from its neighbours'."""
        call, tokenizer = self._call, self._tokenizer
        sources, unknown = self._encode(sentences), tokenizer.unk_token_id
        limits = [self._room_for(len(source)) for source in sources]
        job = GenerationRequest(
            sources, call.settings, False, call.options.get("batch_size"), limits
        )
        outputs = []
        for source, [best], limit in zip(sources, self._runner.generate(job), limits, strict=True):
            if unknown in best.tokens[1:]:
                text, has_unknown = self._capitals.restored(source, best)
            else:
                text, has_unknown = text_of(best, tokenizer, call.options), False
            outputs.append(
                Output(text, is_cut(best, with_limit(call.settings, limit)), has_unknown)
            )
        return outputs

    def _encode(self, sentences: Sequence[str]) -> list[list[int]]:
        return self._call.encode(sentences, self._tokenizer, self._checkpoint.config, 0)

    def _room_for(self, tokens: int) -> int:
        own, needed = length_limit(self._call.settings) - 1, 2 * tokens + _SPARE_TOKENS
        if needed <= own:
            return own
        rounded = 1 << (needed - 1).bit_length()  # Outside the engine, a batch has one limit.
        return min(rounded, positions_of(self._checkpoint.config, "decoder") or rounded)

    def description(self) -> dict[str, Any]:
        """All that decides the outputs, as JSON values."""
        call, acceleration, defaults = self._call, self._runner.acceleration, generation_defaults()
        settings = {
            name: value
            for name, value in json.loads(json.dumps(call.settings, default=_described)).items()
            if value not in (None, defaults.get(name)) and name != "use_cache"
        }
        tagging = call.direction.tagging
        # The first release sent no tag to MADLAD, so what it stored for that model is wrong.
        tag = (tagging.tag or "") if tagging and not tagging.strict else ""
        return {
            "model": self._checkpoint.digest(),
            "tokenizer": digest_of(sorted(self._tokenizer.get_vocab().items())),
            "source language": call.direction.source or self.source,
            "target language": self.target_name,
            "prefix": tag + call.prefix,
            "accelerator": acceleration.used,
            "precision": acceleration.precision,
            "shortlist": self._runner.shortlist and digest_of(self._runner.shortlist.tokens),
            "clean_up_tokenization_spaces": bool(call.options.get("clean_up_tokenization_spaces")),
            **({"adapter": True} if self._checkpoint.has_adapter else {}),
            **settings,
        }


def _described(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return getattr(value, "__qualname__", type(value).__qualname__)

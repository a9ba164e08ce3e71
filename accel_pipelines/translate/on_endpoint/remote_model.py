"""A model on the user's server, of which only the name is known: no tokenizer, and no scores."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import regex

from accel_pipelines.common.digests import digest_of
from accel_pipelines.common.wording import Option, worded
from accel_pipelines.languages.codes import short_code
from accel_pipelines.languages.scripts import UNSPACED
from accel_pipelines.translate.model import (
    REMOTE,
    Links,
    OnOutput,
    Output,
    QualitySignals,
    Query,
    early_outputs,
)
from accel_pipelines.translate.on_endpoint.client import Body, EndpointClient
from accel_pipelines.translate.on_endpoint.connection import Completion, EndpointConnection
from accel_pipelines.translate.on_engine.options import check_settings, check_values
from accel_pipelines.translate.prompts.chat import THOUGHT_MARKS
from accel_pipelines.translate.prompts.direction import Direction, LanguageRequest
from accel_pipelines.translate.prompts.pairs import pairs_among
from accel_pipelines.translate.prompts.prompt_scheme import RemotePrompting

_SAMPLING = "temperature", "top_p"
_KEYWORDS = "prompt", "max_new_tokens", "do_sample", *_SAMPLING
# About as a large vocabulary splits a text.
_TOKEN = regex.compile(rf"[{UNSPACED}\p{{Hangul}}]|[A-Za-z]{{1,10}}|[\p{{L}}\p{{M}}]{{1,3}}|\S")
# With its reply, a sentence then fits in Ollama's usual 4,096, past which that cuts in silence.
_LONGEST = 400
_LEAST_ROOM, _ROOM_FOR_EACH = 256, 5  # tokens of a reply. Another script may need many more.
_OTHERS_TEMPERATURE = 0.7
_PROBE = Query("Hello.")
# A server reads these in a text as its model's own, so they are kept from it.
_USUAL_CONTROLS = [
    *THOUGHT_MARKS, "<s>", "</s>", "<bos>", "<eos>", "[INST]", "[/INST]", "<start_of_turn>",
    "<end_of_turn>", "<|turn>", "<turn|>",
    *(f"<|{name}|>" for name in (
        "im_start", "im_end", "endoftext", "startoftext", "begin_of_text", "end_of_text", "eot_id",
        "start_header_id", "end_header_id", "start_of_role", "end_of_role", "system", "user",
        "assistant", "start", "end", "message", "channel", "return", "eos", "extra_0",
    )),
]  # fmt: skip


class RemoteModel:
    """Implements `ModelWithPairs`. The server is first asked when there is a sentence."""

    def __init__(self, url: object, name: object, keywords: Mapping[str, Any]) -> None:
        if not (name and isinstance(name, str)):
            raise TypeError("With an endpoint, the model is the name that the server has for it.")
        self.name, self.options = name, _checked(keywords)
        self._prompting = RemotePrompting(name)
        connection = EndpointConnection(url, self._prompting.interface.is_chat)
        self.client = EndpointClient(connection, _hints(self._prompting.interface.settings))

    def check(self, source: str | None, target: str | None) -> str | None:
        return self.for_pair(source, target).target_name

    def for_pair(self, source: str | None, target: str | None) -> "_RemotePair":
        direction = self._prompting.direct(self._request(source, target), complete=True)
        return _RemotePair(self, direction, target)

    def pairs(self, sources: Sequence[str], targets: Sequence[str]) -> list[tuple[str, str]]:
        return pairs_among(self._prompting, self._request(None, None), sources, targets)

    def body(self, prompt: str) -> dict[str, Any]:
        if self._prompting.interface.is_chat:
            return {"model": self.name, "messages": [{"role": "user", "content": prompt}]}
        return {"model": self.name, "prompt": prompt}

    def _request(self, source: str | None, target: str | None) -> LanguageRequest:
        prompt = self.options.get("prompt")
        return LanguageRequest(source, target, None, None, None, False, False, prompt)


def _checked(keywords: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in keywords.items() if value is not None}
    if options.get("num_beams") == 1:
        del options["num_beams"]
    if others := [name for name in options if name not in _KEYWORDS]:
        raise ValueError(
            f"With {Option.ENDPOINT} the server runs the model, so {worded(others[0])} would have "
            "no effect. Leave it out."
        )
    if not options.get("do_sample") and (given := options.keys() & _SAMPLING):
        raise ValueError(f"{min(given)} needs do_sample=True.")
    check_values(options)
    check_settings(options, vocabulary=1)
    return options


def _hints(settings: Mapping[str, Any]) -> list[Body]:
    """Reasoning would use up a reply's room. vLLM, llama.cpp and Ollama name things differently."""
    usual: dict[str, Any] = {"chat_template_kwargs": {"enable_thinking": False}}
    if penalty := settings.get("repetition_penalty"):
        usual |= {"repetition_penalty": penalty, "repeat_penalty": penalty}
    return [usual | {"reasoning_effort": "none"}, usual, {}]


class _RemotePair:
    """Implements `TranslationModel`, though a server's result may depend on its batch."""

    longest, device_type, threads = _LONGEST, REMOTE, None
    gives_replies, shares_batches, can_score, can_align = True, True, False, False
    special_tokens = _USUAL_CONTROLS

    def __init__(self, model: RemoteModel, direction: Direction, target: str | None) -> None:
        assert direction.instruction is not None
        self._model, self._instruction = model, direction.instruction
        self.source, self.target = (code and short_code(code) for code in direction.pair)
        self.target_name = target
        self.conditioning = model, self._instruction.prompt
        self._sampling: dict[str, Any] = {"temperature": 0}
        if model.options.get("do_sample"):
            given = {**direction.task_params, **model.options}
            self._sampling = {name: given.get(name, 1.0) for name in _SAMPLING}

    def translate(self, queries: Sequence[Query]) -> list[Output]:
        return self._outputs(queries, list(map(self._body, queries)), early_outputs.get())

    def alternatives(self, queries: Sequence[Query], count: int) -> list[list[Output]]:
        """Servers have no beams, so all but the first are sampled."""
        asked = [query for query in queries for _ in range(count)]
        bodies = [self._body(query, at % count) for at, query in enumerate(asked)]
        outputs = self._outputs(asked, bodies, None)
        return [outputs[first : first + count] for first in range(0, len(outputs), count)]

    def _outputs(
        self, queries: Sequence[Query], bodies: Sequence[Body], on_output: OnOutput | None
    ) -> list[Output]:
        def output(index: int, reply: Completion) -> Output:
            has_unknown = "\ufffd" in reply.text and "\ufffd" not in queries[index].text
            return Output(reply.text.strip(), reply.is_cut, has_unknown)

        def on_reply(index: int, reply: Completion) -> None:
            if on_output:
                on_output(queries[index], output(index, reply))

        replies = self._model.client.complete(bodies, self._body(_PROBE), on_reply)
        return [output(*each) for each in enumerate(replies)]

    def _body(self, query: Query, rank: int = 0) -> Body:
        body = self._model.body("".join(part for part, _ in self._instruction.parts(query)))
        least = self._model.options.get("max_new_tokens", _LEAST_ROOM)
        body["max_tokens"] = max(int(least), _ROOM_FOR_EACH * self.count_tokens(query.text) + 10)
        body |= self._sampling
        if rank:
            body["temperature"] = body["temperature"] or _OTHERS_TEMPERATURE
        return body | ({"seed": (query.seed + rank) % 2**31} if body["temperature"] else {})

    def takes(self, query: Query) -> bool:
        return self._instruction.has_a_form_for(query)

    def count_tokens(self, text: str) -> int:
        return len(_TOKEN.findall(text))

    def can_read(self, text: str) -> bool:
        return True

    def description(self) -> dict[str, Any]:
        """Without the address, so that a job may move, and each shard may have its own server."""
        own = self._instruction
        prompts = digest_of([own.prompt, own.with_terms, own.insisting])[:12]
        return {
            "model": self._model.name,
            "accelerator": "endpoint",
            "source language": self.source,
            "target language": self.target_name,
            "prompt": f"{prompts}: {self._model.options.get('prompt') or 'the usual one'}",
            "max_new_tokens": self._model.options.get("max_new_tokens"),
            **self._sampling,
        }

    def score(self, pairs: Sequence[tuple[Query, str]]) -> list[QualitySignals]:
        raise TypeError("A remote model gives no scores.")

    def align(self, pairs: Sequence[tuple[Query, str]]) -> list[Links]:
        return [[] for _ in pairs]

    def use_threads(self, threads: int) -> None:
        """The server has its own."""

    def convert_outputs(self, conversion: Any | None, target_name: str) -> None:
        raise TypeError("A remote model is told its target's script.")

    def heavy_parts(self) -> Sequence[object]:
        return ()

    def without_weights(self) -> "_RemotePair":
        """Without the client, and so without the key."""
        other = copy(self)
        del other._model, other.conditioning
        return other

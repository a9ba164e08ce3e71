"""Extractive question answering, which transformers 5 dropped."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers.pipelines.base import ChunkPipeline

from accel_pipelines.dropin.hf.compat import fast_form, pipeline_base_arguments
from accel_pipelines.dropin.pipelines.base import dropped_class
from accel_pipelines.dropin.pipelines.batched import Batched
from accel_pipelines.errors import suggestion, warn
from accel_pipelines.translate.on_engine.options import Options, plain_number


@dataclass(frozen=True)
class _AnswerSpan:
    first: int  # token positions, both included
    last: int
    score: float


def _probabilities(logits: NDArray[np.float32], allowed: NDArray[np.bool_]) -> NDArray[np.float32]:
    weights = np.zeros_like(logits)
    weights[allowed] = np.exp(logits[allowed] - logits[allowed].max())
    return weights / weights.sum()


def best_spans(
    start_logits: NDArray[np.float32],
    end_logits: NDArray[np.float32],
    in_context: NDArray[np.bool_],
    null_position: int | None,
    count: int,
    longest: int,
) -> tuple[list[_AnswerSpan], float]:
    """The best spans within the context, best first, and the score of "no answer"."""
    allowed = in_context.copy()
    if null_position is not None:
        allowed[null_position] = True
    if not allowed.any():
        return [], 0.0
    starts, ends = (_probabilities(logits, allowed) for logits in (start_logits, end_logits))
    null_score = 0.0 if null_position is None else starts[null_position] * ends[null_position]

    places = np.flatnonzero(in_context)
    widths = places - places[:, None]
    firsts, lasts = (places[side] for side in np.nonzero((widths >= 0) & (widths < longest)))
    scores = starts[firsts] * ends[lasts]
    order = np.argsort(-scores, kind="stable")[:count]
    spans = [
        _AnswerSpan(int(firsts[each]), int(lasts[each]), float(scores[each])) for each in order
    ]
    return spans, float(null_score)


_WINDOW, _OVERLAP = 384, 128
_BEFORE = ("padding", "doc_stride", "max_seq_len", "max_question_len")
_AFTER = ("top_k", "max_answer_len", "handle_impossible_answer", "align_to_words")
_AT_LEAST_ONE = ("top_k", "max_answer_len", "max_seq_len", "max_question_len")


def _examples(args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Every way to pass questions, as a list or a lazy source. It takes them out of `keywords`."""
    if len(args) == 2 and all(isinstance(each, str) for each in args):
        return [{"question": args[0], "context": args[1]}]
    args = [*args, *(keywords.pop(name) for name in ("X", "data") if name in keywords)]
    if args:
        given = args[0] if len(args) == 1 else args
        if hasattr(given, "column_names"):  # a `datasets` table
            return list(given) if hasattr(given, "__len__") else (row for row in given)
        if not isinstance(given, Mapping):
            return [given] if hasattr(given, "question_text") else given
        question, context = given.get("question"), given.get("context")
    else:
        question, context = keywords.pop("question", None), keywords.pop("context", None)
    if isinstance(question, str) or not isinstance(question, Iterable):
        return [{"question": question, "context": context}]
    questions = list(question)
    contexts = [context] * len(questions) if isinstance(context, str | None) else list(context)
    if len(questions) != len(contexts):
        raise ValueError(f"There are {len(questions)} questions, but {len(contexts)} contexts.")
    return [{"question": q, "context": c} for q, c in zip(questions, contexts, strict=True)]


@dataclass
class Example:
    """With the names of transformers 4's `SquadExample`."""

    question_text: str
    context_text: str

    @property
    def doc_tokens(self) -> list[str]:
        return self.context_text.split()


class _LongQuestionError(ValueError):
    pass


def _checked(given: Any, index: int) -> Any:
    example = given
    if isinstance(given, Mapping):
        example = Example(*map(given.get, ("question", "context")))  # type: ignore[arg-type]
    for name in "question", "context":
        text = getattr(example, f"{name}_text", None)
        if not isinstance(text, str) or not text.strip():
            raise ValueError(
                f"The input at index {index} has no {name}. Pass question= and context=, or "
                "mappings with those two keys, each with a text that is not empty."
            )
    return example


class QuestionAnsweringPipeline(Batched, dropped_class("QuestionAnsweringPipeline", ChunkPipeline)):  # type: ignore[misc]
    """docs/reference/pipeline.md lists the keywords of the constructor and of a call."""

    default_input_names = "question,context"
    _load_processor = _load_image_processor = _load_feature_extractor = False
    _load_video_processor = False
    _load_tokenizer = True
    truncation_argument = "a smaller max_seq_len"
    tokenizer: Any

    def __init__(self, *args: Any, **keywords: Any) -> None:
        keywords.pop("local_files_only", None)  # `transformers.pipeline` hands it on.
        keywords.pop("framework", None)
        super().__init__(*args, **keywords, **pipeline_base_arguments())
        if self.tokenizer is None:
            raise TypeError(f"{type(self).__name__} needs a loaded tokenizer. Pass tokenizer=.")
        if not self.tokenizer.is_fast:
            self.tokenizer = fast_form(self.tokenizer)
            warn("question-answering uses the tokenizer's fast form, which knows where tokens are.")

    @staticmethod
    def create_sample(question: Any, context: Any) -> Any:
        if isinstance(question, list):
            return list(map(Example, question, context))
        return Example(question, context)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        """One question gives its answer, several a list, and a lazy source an iterator."""
        examples = _examples(args, keywords)
        results = super().__call__(examples, **keywords)
        return results[0] if isinstance(results, list) and len(results) == 1 else results

    def _sanitize_parameters(self, **keywords: Any) -> tuple[Options, Options, Options]:
        given = {name: value for name, value in keywords.items() if value is not None}
        if "topk" in given:
            given.setdefault("top_k", given.pop("topk"))
        for name, value in given.items():
            if name not in (*_BEFORE, *_AFTER):  # 4.57 ignores them.
                hint = suggestion(name, (*_BEFORE, *_AFTER))
                if name in ("truncation", "max_length"):
                    hint = " A long context is read whole, in windows of max_seq_len."
                warn(f"{name} has no effect on question-answering.{hint}")
            given[name] = plain_number(value, name in (*_AT_LEAST_ONE, "doc_stride"))
            if name in _AT_LEAST_ONE and not given[name] >= 1:
                raise ValueError(f"{name} must be a whole number from 1 up, not {value!r}.")
        before = {name: given[name] for name in _BEFORE if name in given}
        return before, {}, {name: given[name] for name in _AFTER if name in given}

    def run_single(self, inputs: Any, before: Options, during: Options, after: Options) -> Any:
        return super().run_single(self._example(inputs, 0), before, during, after)

    def _example(self, given: Any, index: int) -> Any:
        """An overridden `preprocess` may take inputs of its own."""
        is_usual = isinstance(given, Mapping) and {"question", "context"} <= given.keys()
        return _checked(given, index) if is_usual or not self._overridden("preprocess") else given

    def _chunks(self, one: Any, index: int, before: Options) -> list[Mapping[str, Any]]:
        try:
            return super()._chunks(self._example(one, index), index, before)
        except _LongQuestionError as error:
            raise ValueError(
                str(error).replace("question", f"question at index {index}", 1)
            ) from None

    def preprocess(
        self,
        example: Any,
        padding: Any = False,  # Padding changes no answer, so none is added.
        doc_stride: int | None = None,
        max_question_len: int | None = None,
        max_seq_len: int | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Windows of the context that overlap by `doc_stride` tokens, each with the question."""
        example = _checked(Example(*example) if isinstance(example, tuple) else example, 0)
        question, context = example.question_text, example.context_text
        tokenizer = self.tokenizer
        window = max_seq_len or min(tokenizer.model_max_length, _WINDOW)
        overlap = min(window // 2, _OVERLAP) if doc_stride is None else doc_stride
        asked = tokenizer(question, add_special_tokens=False, verbose=False).encodings[0].offsets
        if max_question_len is not None and len(asked) > max_question_len:
            asked = asked[:max_question_len]
            question = question[: asked[-1][1]]
        room = window - len(asked) - tokenizer.num_special_tokens_to_add(pair=True)
        if room <= overlap:
            whole = tokenizer(context, add_special_tokens=False, verbose=False)["input_ids"]
            if len(whole) > room:
                raise _LongQuestionError(
                    f"The question has {len(asked)} tokens, which leaves no more "
                    f"than doc_stride={overlap} of max_seq_len={window} for its context. Shorten "
                    "it, raise max_seq_len or lower doc_stride."
                )
            overlap = 0

        side, marker = self._side, tokenizer.cls_token_id
        encoded = tokenizer(
            *((question, context) if side else (context, question)),
            truncation="only_second" if side else "only_first",
            max_length=window,
            stride=overlap,
            return_overflowing_tokens=True,
        )
        for at, encoding in enumerate(encoded.encodings):
            names = tokenizer.model_input_names
            inputs = {name: torch.tensor([encoded[name][at]]) for name in names}
            # 1 rules a token out. The marker stands for no answer.
            pairs = zip(encoding.sequence_ids, encoding.ids, strict=True)
            ruled_out = [part != side and token != marker for part, token in pairs]
            inputs["p_mask"] = torch.tensor([ruled_out], dtype=torch.long)
            is_last = at == len(encoded.encodings) - 1
            yield {**inputs, "encoding": encoding, "example": example, "is_last": is_last}

    def _forward(self, inputs: Mapping[str, Any]) -> Any:
        tensors = {name: inputs[name] for name in self.tokenizer.model_input_names}
        return self._joined(inputs, dict(self._runner.forward(tensors)))

    def _joined(self, chunk: Mapping[str, Any], outputs: dict[str, Tensor]) -> Any:
        """4.57's names for the logits, which an overridden step reads and may edit."""
        joined = super()._joined(chunk, outputs)
        return {**joined, "start": joined["start_logits"], "end": joined["end_logits"]}

    @property
    def _side(self) -> int:
        """The context's place in the pair."""
        return int(self.tokenizer.padding_side == "right")

    def postprocess(
        self,
        model_outputs: Sequence[Mapping[str, Any]],
        top_k: int = 1,
        handle_impossible_answer: bool = False,
        max_answer_len: int = 15,
        align_to_words: bool = True,
    ) -> Any:
        """Spans with the same text, in any letter case, add up to one answer."""
        # Several spans widen to the same words, so more are needed than will be returned.
        count = 2 * top_k + 10 if align_to_words else top_k
        answers: dict[str, dict[str, Any]] = {}
        null_scores = []
        for window in model_outputs:
            encoding, marker = window["encoding"], self.tokenizer.cls_token_id
            in_context = np.array([side == self._side for side in encoding.sequence_ids])
            spans, null_score = best_spans(
                window["start"][0].float().numpy(),
                window["end"][0].float().numpy(),
                in_context & (np.asarray(window["p_mask"]).reshape(-1) == 0),
                encoding.ids.index(marker) if marker in encoding.ids else None,
                count,
                max_answer_len,
            )
            null_scores.append(null_score)
            for span in spans:
                start, end = self.get_indices(
                    encoding, span.first, span.last, self._side, align_to_words
                )
                text = window["example"].context_text[start:end]
                fresh = {"score": 0.0, "start": start, "end": end, "answer": text}
                answers.setdefault(text.lower(), fresh)["score"] += span.score
        found = list(answers.values())
        if handle_impossible_answer:
            found.append({"score": min(null_scores), "start": 0, "end": 0, "answer": ""})
        best = sorted(found, key=lambda answer: -answer["score"])[:top_k]
        return best[0] if len(best) == 1 else best

    def get_indices(
        self, enc: Any, s: int, e: int, sequence_index: int, align_to_words: bool
    ) -> tuple[int, int]:
        """The characters of the tokens from `s` to `e`, under 4.57's names."""
        words = [enc.token_to_word(token) for token in (s, e)]
        if align_to_words and None not in words:
            first, last = (enc.word_to_chars(word, sequence_index) for word in words)
            return first[0], last[1]
        return enc.offsets[s][0], enc.offsets[e][1]

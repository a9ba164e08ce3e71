"""Extractive question answering, which transformers 5 dropped."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from transformers.pipelines.base import ChunkPipeline

from accel_pipelines.common.compat import fast_form
from accel_pipelines.errors import suggestion, warn
from accel_pipelines.pipelines.answer_spans import AnswerSpan, best_spans
from accel_pipelines.pipelines.batched import Batched
from accel_pipelines.pipelines.options import Options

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
        if not isinstance(given, Mapping):
            return given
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


def _texts(example: Any, index: int) -> tuple[str, str]:
    if hasattr(example, "question_text"):  # a SquadExample
        example = {"question": example.question_text, "context": example.context_text}
    for name in "question", "context":
        text = example.get(name) if isinstance(example, Mapping) else None
        if not isinstance(text, str) or not text.strip():
            raise ValueError(
                f"The input at index {index} has no {name}. Pass question= and context=, or "
                "mappings with those two keys, each with a text that is not empty."
            )
    return example["question"], example["context"]


class QuestionAnsweringPipeline(Batched, ChunkPipeline):
    """Built by `accel_pipelines.pipeline`. docs/reference.md lists the keywords of a call."""

    _load_processor = _load_image_processor = _load_feature_extractor = False
    _load_video_processor = False
    _load_tokenizer = True
    truncation_argument = "a smaller max_seq_len"
    tokenizer: Any

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        if not self.tokenizer.is_fast:
            self.tokenizer = fast_form(self.tokenizer)
            warn("question-answering uses the tokenizer's fast form, which knows where tokens are.")

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        """One question gives its answer, several a list, and a lazy source an iterator."""
        examples = _examples(args, keywords)
        results = super().__call__(examples, **keywords)
        return results[0] if isinstance(results, list) and len(results) == 1 else results

    def _sanitize_parameters(self, **keywords: Any) -> tuple[Options, Options, Options]:
        given = {name: value for name, value in keywords.items() if value is not None}
        if "topk" in given:
            given.setdefault("top_k", given.pop("topk"))
        for name in given.keys() & {"truncation", "max_length"}:  # 4.57 ignores them.
            warn(f"{name} has no effect: a long context is read whole, in windows of max_seq_len.")
            del given[name]
        for name, value in given.items():
            if name not in (*_BEFORE, *_AFTER):
                hint = suggestion(name, (*_BEFORE, *_AFTER))
                raise ValueError(f"Unknown keyword {name!r} for question-answering.{hint}")
            if name in _AT_LEAST_ONE and value < 1:
                raise ValueError(f"{name} must be a whole number from 1 up, not {value!r}.")
        before = {name: given[name] for name in _BEFORE if name in given}
        return before, {}, {name: given[name] for name in _AFTER if name in given}

    def _chunks(self, one: Any, index: int, before: Options) -> list[Mapping[str, Any]]:
        return super()._chunks(_texts(one, index), index, {**before, "index": index})

    def preprocess(
        self,
        texts: tuple[str, str],
        index: int = 0,
        padding: Any = False,  # Padding changes no answer, so none is added.
        doc_stride: int | None = None,
        max_seq_len: int | None = None,
        max_question_len: int | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Windows of the context that overlap by `doc_stride` tokens, each with the question."""
        question, context = texts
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
                raise ValueError(
                    f"The question at index {index} has {len(asked)} tokens, which leaves no more "
                    f"than doc_stride={overlap} of max_seq_len={window} for its context. Shorten "
                    "it, raise max_seq_len or lower doc_stride."
                )
            overlap = 0

        side = int(tokenizer.padding_side == "right")  # the context's place in the pair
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
            yield {**inputs, "encoding": encoding, "side": side, "context": context}

    def _forward(self, input_tensors: Mapping[str, Any]) -> Any:
        inputs = {name: input_tensors[name] for name in self.tokenizer.model_input_names}
        return self._joined(input_tensors, dict(self._runner.forward(inputs)))

    def postprocess(
        self,
        model_outputs: Sequence[Mapping[str, Any]],
        top_k: int = 1,
        max_answer_len: int = 15,
        handle_impossible_answer: bool = False,
        align_to_words: bool = True,
    ) -> Any:
        """Spans with the same text, in any letter case, add up to one answer."""
        # Several spans widen to the same words, so more are needed than will be returned.
        count = 2 * top_k + 10 if align_to_words else top_k
        answers: dict[str, dict[str, Any]] = {}
        null_scores = []
        for window in model_outputs:
            encoding, marker = window["encoding"], self.tokenizer.cls_token_id
            spans, null_score = best_spans(
                window["start_logits"][0].numpy(),
                window["end_logits"][0].numpy(),
                np.array([side == window["side"] for side in encoding.sequence_ids]),
                encoding.ids.index(marker) if marker in encoding.ids else None,
                count,
                max_answer_len,
            )
            null_scores.append(null_score)
            for span in spans:
                start, end = _characters(span, encoding, window["side"], align_to_words)
                text = window["context"][start:end]
                fresh = {"score": 0.0, "start": start, "end": end, "answer": text}
                answers.setdefault(text.lower(), fresh)["score"] += span.score
        found = list(answers.values())
        if handle_impossible_answer:
            found.append({"score": min(null_scores), "start": 0, "end": 0, "answer": ""})
        best = sorted(found, key=lambda answer: -answer["score"])[:top_k]
        return best[0] if len(best) == 1 else best


def _characters(span: AnswerSpan, encoding: Any, side: int, whole_words: bool) -> tuple[int, int]:
    words = [encoding.token_to_word(token) for token in (span.first, span.last)]
    if whole_words and None not in words:
        return encoding.word_to_chars(words[0], side)[0], encoding.word_to_chars(words[1], side)[1]
    return encoding.offsets[span.first][0], encoding.offsets[span.last][1]

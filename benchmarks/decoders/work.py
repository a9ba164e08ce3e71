"""The prompts that every contender gets."""

import argparse
import math
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from benchmarks.corpus import read_lines

_SYSTEM = (
    "You are a professional translator of news. Keep the meaning, the tone, and all names and "
    "numbers of the original, and write as a native speaker would. Give only the translation, "
    "without any comment, note or explanation."
)
_REQUEST = "Translate the following text from English into French, and write nothing else.\n\n"
_PROMPT_TOKENS, _NEW_TOKENS, _LONGEST_TRANSLATION = 64, 48, 160


@dataclass(frozen=True)
class Work:
    texts: list[str]
    prompts: list[list[int]]
    new_tokens: list[int]  # limits, or once we have run it, what we wrote
    may_end: bool = False  # before the limit, at the end of the turn
    alone: bool = False  # one prompt in each call
    forced: list[list[int]] = field(default_factory=list)  # outputs to score in place of searching

    @property
    def prefix(self) -> list[int]:
        heads = zip(*(prompt[:-1] for prompt in self.prompts), strict=False)
        columns = takewhile(lambda tokens: len({*tokens}) == 1, heads)
        return [tokens[0] for tokens in columns] if len(self.prompts) > 1 else []

    def only(self, rows: slice) -> "Work":
        texts, prompts, new_tokens = self.texts[rows], self.prompts[rows], self.new_tokens[rows]
        return replace(self, texts=texts, prompts=prompts, new_tokens=new_tokens)

    def shortened(self, times: int) -> "Work":
        """For a peer's trial: batches as large, with the same share of reading and of writing."""
        shared = len(self.prefix)
        prompts = [own[: shared + math.ceil((len(own) - shared) / times)] for own in self.prompts]
        new_tokens = [math.ceil(count / times) for count in self.new_tokens]
        return replace(self, prompts=prompts, new_tokens=new_tokens)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("data", type=Path, help="a folder with en.txt and fr.txt, line by line")
    add("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    add("--lines", type=int, default=200)
    add("--converter", type=Path, help="llama.cpp's convert_hf_to_gguf.py")
    add("--keep", type=Path, required=True, help="a folder for models, trials and references")
    return parser


def passages(
    tokenizer: Any, data: Path, count: int, length: int = _PROMPT_TOKENS, new: int = _NEW_TOKENS
) -> Work:
    """Running text, with no prefix in common."""
    lines, found = read_lines(data / "en.txt"), dict[int, list[int]]()
    for first in sorted(range(len(lines)), key=lambda index: index % 10):
        tokens = tokenizer(" ".join(lines[first : first + 10])).input_ids[:length]
        if len(tokens) == length and tokenizer(tokenizer.decode(tokens)).input_ids == tokens:
            found.setdefault(tokens[0], tokens)
        if len(prompts := list(found.values())) == count:
            return Work(tokenizer.batch_decode(prompts), prompts, [new] * count)
    raise ValueError(f"{data} has no {count} passages of {length} tokens that begin differently.")


def translations(tokenizer: Any, data: Path, count: int) -> Work:
    """With SmolLM2's tokenizer, each line stands behind 70 tokens."""
    chats = [
        [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": _REQUEST + line}]
        for line in read_lines(data / "en.txt", count)
    ]
    texts = tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
    return Work(texts, tokenizer(texts).input_ids, [_LONGEST_TRANSLATION] * len(texts), True)

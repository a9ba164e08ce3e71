"""The `shortlist` command, which also measures the list's coverage."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import transformers

from accel_pipelines.jobs.formats.lines import Lines
from accel_pipelines.shortlist import commonest, counts_in, special_tokens

_ONE_HELD_BACK_IN, _BLOCK = 10, 1000


def run(arguments: argparse.Namespace) -> int:
    source, output, size = arguments.input, arguments.output, arguments.size
    if output.exists() and output.samefile(source):
        raise ValueError(f"{output} is the input, which is never overwritten.")
    if output.exists() and not arguments.overwrite:
        raise FileExistsError(f"{output} exists. Pass --overwrite to replace it.")
    with source.open("rb") as stream:
        texts = _texts(Lines(stream, str(source), arguments.encoding, lone_returns=True))
        tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
        seen: Counter[int] = Counter()
        held_back: Counter[int] = Counter()
        # The end of each block, since a line shares its rare words with the lines next to it.
        while block := list(islice(texts, _BLOCK)):
            cut = len(block) - len(block) // _ONE_HELD_BACK_IN
            seen += counts_in(tokenizer, block[:cut])
            held_back += counts_in(tokenizer, block[cut:])
    if not held_back:
        raise ValueError(f"{source} needs at least {_ONE_HELD_BACK_IN} lines of text.")
    trial = {*commonest(tokenizer, seen, size).tokens, *special_tokens(tokenizer)}
    coverage = sum(held_back[token] for token in trial) / held_back.total()
    shortlist = commonest(tokenizer, seen + held_back, size)
    shortlist.save(output)
    if arguments.json:
        print(json.dumps({"output": str(output), "tokens": len(shortlist), "coverage": coverage}))
    else:
        print(f"Wrote {len(shortlist):,} of {len(tokenizer):,} tokens to {output}.")
        print(f"Built without a tenth of the text, the list covers {coverage:.2%} of that tenth.")
    return 0


def _texts(lines: Lines) -> Iterator[str]:
    for line in lines:
        if problem := lines.problem_in(line.text):
            raise ValueError(f"{lines.place(line.number)} {problem}.")
        if line.text.strip():
            yield line.text

"""The `shortlist` command, which also measures the list's coverage."""

import argparse
import json
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path

from accel_pipelines.cli.samples import filled_lines
from accel_pipelines.common.publishing import check_writable, free_name_beside
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.guard import guarded
from accel_pipelines.dropin.loading.preflight import names_a_decoder
from accel_pipelines.dropin.loading.tokenizer import load_tokenizer
from accel_pipelines.errors import warn
from accel_pipelines.formats.base.lines import Lines
from accel_pipelines.formats.registry import open_file
from accel_pipelines.shortlist import commonest, counts_in, special_tokens

_ONE_HELD_BACK_IN, _BLOCK = 10, 1000


def run(arguments: argparse.Namespace) -> int:
    source, output, size = arguments.input, arguments.output, arguments.size
    _check_output(output, source, arguments.overwrite)
    with open_file(source) as stream:
        lines = Lines(stream, str(source), arguments.encoding, lone_returns=True)
        texts = (line.text for line in filled_lines(lines, lines))
        tokenizer = guarded(
            partial(load_tokenizer, arguments.model, {}), PipelineArguments(arguments.model)
        )
        if names_a_decoder(arguments.model):
            warn(f"{arguments.model} is decoder-only, so it cannot use a shortlist itself.")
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
    if output.exists() and not arguments.overwrite:
        shortlist.save(free := free_name_beside(output))
        raise FileExistsError(f"{output} appeared meanwhile, so the shortlist is in {free}.")
    shortlist.save(output)
    if arguments.json:
        print(json.dumps({"output": str(output), "tokens": len(shortlist), "coverage": coverage}))
    else:
        print(f"Wrote {len(shortlist):,} of {len(tokenizer):,} tokens to {output}.")
        print(f"Built without a tenth of the text, the list covers {coverage:.2%} of that tenth.")
    return 0


def _check_output(output: Path, source: Path, overwrite: bool) -> None:
    if not output.exists():
        check_writable(output)
    elif output.samefile(source):
        raise ValueError(f"{output} is the input, which is never overwritten.")
    elif not overwrite:
        raise FileExistsError(f"{output} exists. Pass --overwrite to replace it.")
    elif output.is_file() or output.is_dir():  # It is written in place.
        output.open("ab").close()

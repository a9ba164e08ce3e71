"""A small chat model under any name, and a script in its place."""

import json
import shutil
from pathlib import Path

from accel_pipelines.dropin.accelerators.generation_runners import DecoderRunner
from accel_pipelines.engine.request import Hypothesis
from accel_pipelines.providers.light import LightRunner

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def copy_of(folder, place, **changes):
    """With room for long prompts, which take a token for nearly each letter."""
    shutil.copytree(folder, place)
    edit(Path(place, "config.json"), max_position_embeddings=2048, **changes)
    return str(place)


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def prompt_of(pipe, text="Hi.", **keywords):
    tokens = pipe.preprocess(text, **keywords)["input_ids"][0]
    return pipe.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)


def script(monkeypatch, tokenizer, reply_to):
    """`reply_to` gets each whole prompt. Returns the list of them."""
    prompts = []

    def generate(self, job):
        found = []
        for source in job.sources:
            prompts.append(tokenizer.decode(source, clean_up_tokenization_spaces=False))
            reply = tokenizer.encode(reply_to(prompts[-1]), add_special_tokens=False)
            found.append([Hypothesis([*source, *reply, tokenizer.eos_token_id], 0, len(source))])
        return found

    for runner in DecoderRunner, LightRunner:
        monkeypatch.setattr(runner, "generate", generate)
    return prompts

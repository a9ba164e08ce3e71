"""Writes one release's fixtures with that release's code. Those of a release never change.

In a checkout of the release, with this file's path as MAKE:

    PYTHONPATH=. python MAKE FOLDER           # under transformers 5
    PYTHONPATH=. python MAKE FOLDER records   # with TensorFlow
"""

import inspect
import json
import os
import runpy
import shutil
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import sentencepiece
from accel_pipelines.tasks.sentence_model import SentenceModel

from accel_pipelines import build_shortlist, pipeline, translate_file, xla
from tests import tiny

SMALLER = {"d_model": 24, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_decoder_layers": 1}
JOBS = {
    "table": ("in.csv", "out.csv", {"columns": ["title", "text"], "glossary": {"zebra": "Zebra"}}),
    "subtitles": ("in.srt", "out.srt", {}),
    "folder": ("in", "out", {}),
}


def write_export(bare_greedy):
    config, train = tiny._config, tiny._train

    def smaller(*arguments):
        made = config(*arguments)
        made.update(SMALLER)
        return made

    def longer(*arguments):
        for _ in range(5):
            train(*arguments)

    Path("tiny").mkdir()
    # The usual normaliser's table would be most of the export.
    trainer = sentencepiece.SentencePieceTrainer
    plain = partial(trainer.train, normalization_rule_name="identity")
    with (
        patch.multiple(tiny, _config=smaller, _train=longer),
        patch.object(trainer, "train", plain),
    ):
        tiny.build("t5", Path("tiny"))
    tokenizer = pipeline("translation_en_to_de", "tiny").tokenizer
    own = build_shortlist(tokenizer, tiny.sentences(40))
    # TorchScript stores the path of each source file, for its error messages.
    nameless = SimpleNamespace(**vars(inspect) | {"getsourcefile": lambda _: "source.py"})
    with patch("torch._sources.inspect", nameless):
        pipeline("translation_en_to_de", "tiny", num_beams=2, shortlist=own).export("export")
    shutil.rmtree("tiny")
    (short := build_shortlist(tokenizer, tiny.sentences(40), 4)).save("shortlist.json")

    texts = tiny.sentences(6, seed=7, longest=5)
    sources = tokenizer(texts).input_ids
    return {
        "texts": texts,
        "export": pipeline(model="export")(texts, return_scores=True),
        "shortlist": pipeline(model="export", shortlist=short)(texts, return_scores=True),
        "shortlist_tokens": short.tokens,
        "sources": sources,
        "greedy": bare_greedy("export", sources, 12),
    }


def inputs():
    texts = list(dict.fromkeys(each for each in tiny.sentences(90, 11, 4) if " " in each))[:24]
    rows = [f"{n},{texts[2 * n]},{texts[2 * n + 1]}\n" for n in range(12)]
    cues = [  # Every other sentence runs over two cues.
        f"{n + 1}\n00:00:{n:02},000 --> 00:00:{n:02},900\n<i>{text}{'.' * bool(n % 3)}</i>\n\n"
        for n, text in enumerate(texts)
    ]
    return {
        "table/in.csv": ["id,title,text\n", *rows],
        "subtitles/in.srt": cues,
        "folder/in/a.txt": [f"{text}\n" for text in texts[:4]],
        "folder/in/b/c.csv": [f"{text}\n" for text in ["text", *texts[4:16]]],
        "folder/in/d.txt": [f"{text}\n" for text in texts[16:]],
    }


def write_job(name, source, target, options):
    """Runs it until Ctrl-C in its second batch."""
    pipe, translate, done = pipeline(model="export"), SentenceModel.translate, []

    def interrupting(self, sentences):
        if done:
            raise KeyboardInterrupt
        done.extend(sentences)
        return translate(self, sentences)

    with (
        patch("accel_pipelines.jobs.workers._FIRST_CHARACTERS", 200),
        patch.object(SentenceModel, "translate", interrupting),
        suppress(KeyboardInterrupt),
    ):
        translate_file(pipe, Path(name, source), Path(name, target), **options)
    return {"source": source, "target": target, "options": options, "done": done}


def main(folder, part=None):
    greedy = runpy.run_path("examples/bare_torchscript.py")["greedy"]
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)  # So that no file holds an absolute path.
    if part == "records":
        rows = {"input_ids": [[n, n + 1, -n] for n in range(5)], "weight": [0.0, 0.5, 1, 1.5, 2]}
        xla.write_records(rows, "records", shards=2)
        return
    answers = write_export(greedy)
    for name, lines in inputs().items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("".join(lines))
    answers["jobs"] = {name: write_job(name, *job) for name, job in JOBS.items()}
    Path("answers.json").write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

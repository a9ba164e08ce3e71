"""Holds the table of accelerators by task, in docs/reference/accelerators.md, to be true."""

import contextlib
import functools
from pathlib import Path

import pytest

from accel_pipelines import AccelerationWarning, UnsupportedError, pipeline
from benchmarks.tasks import CHECKPOINTS
from tests.answers import REAL_TEXTS, TEXTS, assert_stock_answers, stock_pipeline
from tests.tiny_heads import AUTO_CLASSES

MANUAL = (Path(__file__).parents[2] / "docs/reference/accelerators.md").read_text()
[HEADER, _, *GROUPS] = [
    [cell.strip() for cell in line.strip("|").split("|")]
    for line in MANUAL[MANUAL.index("| Task |") :].split("\n\n")[0].strip().splitlines()
]
ROWS = [[task, *entries] for tasks, *entries in GROUPS for task in tasks.split(", ")]
MARKS = {
    "ipex": [pytest.mark.ipex],
    "onnxruntime": [pytest.mark.transformers4],
    "compile": [pytest.mark.version_independent],  # It is too slow to run twice.
}
MODEL_TYPES = {
    "text-classification": "distilbert", "zero-shot-classification": "bart", "fill-mask": "roberta",
    "image-classification": "vit", "text-generation": "gpt2",
}  # fmt: skip
one_stock_pipeline = functools.lru_cache(1)(stock_pipeline)


def cells(real):
    for task, *entries in ROWS:
        for accelerator, entry in zip(HEADER[1:], entries, strict=True):
            marks = MARKS.get(accelerator, [])
            if real and task != "text-classification":
                marks = [*marks, pytest.mark.full]
            values = task, accelerator, entry, *[CHECKPOINTS[task]] * real
            yield pytest.param(*values, marks=marks, id=f"{task}-{accelerator}")


def check_cell(task, accelerator, entry, model, texts, options=None):
    replaced = accelerator != "auto" and entry != "yes"
    arguments = {"accelerator": accelerator, "accelerator_options": options}
    with pytest.warns(AccelerationWarning) if replaced else contextlib.nullcontext():
        pipe = pipeline(task, model, **arguments)
    assert_stock_answers(pipe, one_stock_pipeline(task, model), task, texts)
    assert pipe.acceleration.used == (accelerator if entry == "yes" else entry)
    if replaced:
        with pytest.raises(UnsupportedError):
            pipeline(task, model, fallback=False, **arguments)


def test_the_table_has_every_task():
    assert {row[0] for row in ROWS} > AUTO_CLASSES.keys()


@pytest.mark.parametrize(("task", "accelerator", "entry"), list(cells(real=False)))
def test_on_small_models(task, accelerator, entry, folder_of, head_of):
    model = (
        head_of(task, MODEL_TYPES.get(task, "bert")) if task in AUTO_CLASSES else folder_of("t5")
    )
    without_a_compiler = {"backend": "eager"} if accelerator == "compile" else None
    check_cell(task, accelerator, entry, model, TEXTS, without_a_compiler)


@pytest.mark.parametrize(("task", "accelerator", "entry", "checkpoint"), list(cells(real=True)))
def test_on_real_checkpoints(task, accelerator, entry, checkpoint):
    check_cell(task, accelerator, entry, checkpoint, REAL_TEXTS)

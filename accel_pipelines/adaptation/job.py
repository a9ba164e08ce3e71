"""`adapt`: a model is tuned, judged on held-back pairs, and written if it has gained."""

import json
import math
import os
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from numbers import Real
from pathlib import Path
from typing import Any

from accel_pipelines.adaptation.base_model import BaseModel
from accel_pipelines.adaptation.cleaning import FEWEST_PAIRS
from accel_pipelines.adaptation.learner import Learner
from accel_pipelines.adaptation.preparation import TrainingPlan, check_enough, prepared
from accel_pipelines.adaptation.result import MAY_REVEAL, Adaptation
from accel_pipelines.adaptation.training import Training
from accel_pipelines.adaptation.training_set import epochs_of
from accel_pipelines.adaptation.work_folder import WorkFolder, work_folder
from accel_pipelines.common.publishing import File, check_writable, sync
from accel_pipelines.common.wording import Option
from accel_pipelines.errors import warn
from accel_pipelines.evaluation.references import Texts, read_references
from accel_pipelines.evaluation.scores import Metric
from accel_pipelines.parallel.cores import torch_threads, usable_cores
from accel_pipelines.translate.glossary import Glossary
from accel_pipelines.translate.interfaces import TextOptions
from accel_pipelines.translate.protect.protection import Protection

_RECORD = "adaptation.json"
_CHECKS_AT_THE_END = 2  # The last epoch's, and as long again for writing.


def adapt(
    model: File | None,
    output: File,
    source: Texts | None = None,
    reference: Texts | None = None,
    *,
    memory: File | None = None,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    minutes: float | None = None,
    protect: str | Sequence[str] | None = None,
    encoding: str = "utf-8",
    overwrite: bool = False,
    restart: bool = False,
    progress: bool = True,
    prompt: str | None = None,
    threads: int | None = None,
    device: Any = None,
    revision: str | None = None,
    token: str | None = None,
) -> Adaptation:
    """Tune a model on people's translations. If it is stopped, the same call carries on.

    Args:
        model: A hub id or a folder, or None for the pair's default model.
        output: The folder to write. The result's `folder` is None if the model got no better.
        source: With `reference`, as for `evaluate`.
        memory: A translation memory, whose people's entries are learnt too.
        minutes: About the longest that this call may take.
        prompt: As for `pipeline`, like the rest. The new model remembers it.
    """
    start = time.monotonic()
    if not isinstance(model, str | os.PathLike | None):
        raise TypeError(f"adapt takes a model's name or folder, not a {type(model).__name__}.")
    if not isinstance(output, str | os.PathLike):
        raise TypeError(
            "adapt takes the new model's folder as its second argument, and then texts."
        )
    if minutes is not None and not (isinstance(minutes, Real) and minutes > 0):
        raise ValueError(f"minutes must be a number above 0, not {minutes!r}.")
    deadline, folder = start + 60 * (minutes or math.inf), Path(output).resolve()
    _check_output(Path(output), model, overwrite)
    references = read_references(source, reference, memory, (src_lang, tgt_lang), encoding)
    check_enough(len(references.pairs), FEWEST_PAIRS, "pairs", references.left_out)
    options = TextOptions({None: Glossary({})}, protection=Protection(protect))
    keywords = {
        "prompt": prompt,
        "threads": threads,
        "device": device,
        "revision": revision,
        "token": token,
    }

    with work_folder(folder, restart) as work, torch_threads(threads or usable_cores()):
        languages = references.source_language, references.target_language
        base = BaseModel(model, languages, options, keywords)
        if progress:
            print(f"Preparing {len(references.pairs):,} pairs for {base.name}", file=sys.stderr)
        plan = prepared(references, base, options.protection.patterns, work, deadline)
        result = _trained(base, plan, work, os.fspath(output), start, deadline, progress)
        if result.folder:
            _check_output(Path(output), model, overwrite)
            _write(base, result, work, folder)
            warn(f"{output} {MAY_REVEAL}.")
        work.clear()
    return result


def _trained(
    base: BaseModel,
    plan: TrainingPlan,
    work: WorkFolder,
    name: str,
    start: float,
    deadline: float,
    progress: bool,
) -> Adaptation:
    chrf = Metric.chrf(plan.held_back)
    learner = Learner(base.trainable(), plan.vocabulary)

    def judge() -> tuple[float, list[str]]:
        return chrf.score(chrf.counts(outputs := base.outputs(plan.held_back))), outputs

    training = Training(learner, epochs_of(plan.examples), work, judge)
    resumed, end = training.position.steps, deadline - _CHECKS_AT_THE_END * plan.judging_seconds
    if (missing := time.monotonic() - end) > 0 and not training.position.is_finished:
        needed = math.ceil(2 * (deadline + missing - start) / 60)
        raise ValueError(
            f"Judging this model leaves no time to learn. Pass {Option.MINUTES(needed)} or more."
        )
    training.run(end, progress)
    before, after = chrf.counts(plan.outputs_before), chrf.counts(training.go_to_best())
    gain = chrf.difference(after, before)
    return Adaptation(
        folder=name if gain.value > 0 else None,
        base_model=base.name,
        source_language=base.source,
        target_language=base.target,
        pairs=plan.pairs,
        sentences=len(plan.examples),
        held_back=len(plan.held_back),
        left_out=plan.left_out,
        chrf_before=chrf.score(before),
        chrf_after=chrf.score(after),
        gain=gain,
        epochs=training.position.sentences / len(plan.examples),
        resumed_steps=resumed,
        training_seconds=training.position.seconds,
        seconds=time.monotonic() - start,
    )


def _check_output(folder: Path, model: File | None, overwrite: bool) -> None:
    """The folder is replaced whole, so it may hold nothing but a model that `adapt` wrote."""
    check_writable(folder)
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if model is not None and Path(model).resolve() == folder.resolve():
        raise FileExistsError(f"{folder} is the model itself. Give the new one another name.")
    own = None
    with suppress(OSError, ValueError, LookupError, TypeError):
        own = json.loads((folder / _RECORD).read_bytes())["files"]
    if own is None:
        raise FileExistsError(f"{folder} exists, and is no adapted model. Choose another name.")
    if others := sorted({each.name for each in folder.iterdir()} - {*own, _RECORD}):
        raise FileExistsError(
            f"{folder} also holds {others[0]}. Move that, or choose another name."
        )
    if not overwrite:
        raise FileExistsError(f"{folder} exists. Pass {Option.OVERWRITE} to replace it.")


def _write(base: BaseModel, result: Adaptation, work: WorkFolder, folder: Path) -> None:
    """The folder appears whole."""
    for left in work.draft, work.replaced:  # by a kill
        shutil.rmtree(left, ignore_errors=True)
    base.save(work.draft)
    (work.draft / "README.md").write_text(result.model_card(), encoding="utf-8")
    record = asdict(result) | {"files": sorted(each.name for each in work.draft.iterdir())}
    (work.draft / _RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    for file in filter(Path.is_file, work.draft.iterdir()):
        shutil.copymode(work.draft / _RECORD, file)  # safetensors ignores the umask.
        sync(file)
    if folder.exists():
        folder.rename(work.replaced)
    work.draft.rename(folder)

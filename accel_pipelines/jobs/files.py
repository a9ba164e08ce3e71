"""`translate_file`: whole files through a pipeline."""

import os
from collections.abc import Sequence
from typing import Any

from accel_pipelines.jobs.formats.glossary import GlossarySource
from accel_pipelines.jobs.job import Job
from accel_pipelines.jobs.options import Options
from accel_pipelines.jobs.report import Report
from accel_pipelines.pipelines.translation import sentence_model


def translate_file(
    pipe: Any,
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    columns: str | Sequence[str] | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    split: bool = True,
    glossary: GlossarySource = None,
    limit: int | None = None,
    overwrite: bool = False,
    replace_columns: bool = False,
    restart: bool = False,
    skip_bad: bool = False,
    formula_guard: bool = True,
    ray: bool | str = False,
    progress: bool = True,
    **keywords: Any,
) -> Report:
    """Translate a file or a folder. If it is stopped, the same call carries on.

    The options are those of `accel-pipelines translate`, which docs/files.md describes. Further
    keywords are as for a call of `pipe`, such as `tgt_lang` or `num_beams`.
    """
    options = Options(
        [columns] if isinstance(columns, str) else list(columns or ()),
        format, encoding, separator, split, glossary, limit, overwrite, replace_columns, restart,
        skip_bad, formula_guard, ray, progress,
    )  # fmt: skip
    job = Job(os.fspath(source), os.fspath(target), options)
    model = sentence_model(pipe, keywords)
    return job.run(lambda: model.target_name, lambda: model)

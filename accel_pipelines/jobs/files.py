"""`translate_file`: whole files through a pipeline."""

import os
from collections.abc import Sequence
from typing import Any

from accel_pipelines.common.publishing import File
from accel_pipelines.jobs.job import Job
from accel_pipelines.jobs.planning.options import JobOptions
from accel_pipelines.jobs.report import Report
from accel_pipelines.providers.named import from_call

_Names = str | Sequence[str] | None


def translate_file(
    pipe: Any,
    source: File,
    target: File,
    *,
    columns: _Names = None,
    format: str | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    split: bool = True,
    glossary: Any = None,
    limit: int | None = None,
    overwrite: bool = False,
    replace_columns: bool = False,
    restart: bool = False,
    skip_bad: bool = False,
    formula_guard: bool = True,
    ray: bool | str = False,
    progress: bool = True,
    replace_source: bool = False,
    include: _Names = None,
    exclude: _Names = None,
    memory: File | None = None,
    update: bool = False,
    review: File | None = None,
    max_line_length: int | None = None,
    rebuild_memory: bool = False,
    protect: _Names = None,
    flagged: str = "keep",
    **keywords: Any,
) -> Report:
    """Translate a file or a folder. If it is stopped, the same call carries on.

    The options are those of `accel-pipelines translate`, which docs/files.md describes. Further
    keywords are as for a call of `pipe`, such as `num_beams`, but `tgt_lang` may be a list, and
    `src_lang` may be "auto". If `pipe` is None, each pair gets its default model, and they are as
    for `pipeline`.
    """
    options = JobOptions(
        _listed(columns), format, encoding, separator, split, glossary, limit, overwrite,
        replace_columns, restart, skip_bad, formula_guard, ray, progress, replace_source,
        _listed(include), _listed(exclude), memory, update, review, max_line_length,
        rebuild_memory, _listed(protect), flagged,
    )  # fmt: skip
    provider, languages = from_call(pipe, keywords, announces=progress, names=os.fspath(target))
    job = Job(os.fspath(source), os.fspath(target), languages, options)
    return job.run(lambda: provider.check(languages), lambda: provider, provider.chooses)


def _listed(names: _Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())

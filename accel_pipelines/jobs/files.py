"""`translate_file`: a job over whole files, which is planned, run and published."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from accel_pipelines.common.publishing import File
from accel_pipelines.jobs.dry_run import dry_run_of
from accel_pipelines.jobs.plan import plan_job
from accel_pipelines.jobs.planning.options import JobOptions
from accel_pipelines.jobs.publish import publish
from accel_pipelines.jobs.report import Report
from accel_pipelines.jobs.run import run_plan
from accel_pipelines.jobs.shards import all_parts, merged, run_shard
from accel_pipelines.jobs.survey import Survey
from accel_pipelines.providers.named import from_call
from accel_pipelines.translate.interfaces import LanguageChoice, Provider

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
    shard: str | tuple[int, int] | None = None,
    merge: bool = False,
    dry_run: bool = False,
    near_matches: bool = False,
    **keywords: Any,
) -> Report:
    """Translate a file or a folder. If it is stopped, the same call carries on.

    `pipe` is a model's name, a translation pipeline, or None for each pair's default model. The
    options are those of `accel-pipelines translate`. Further
    keywords, such as `num_beams`, are as for `pipeline`, or for a call of the one that is given.
    But `tgt_lang` may be a list, and `src_lang` may be "auto". Without a model, `quality="best"`
    chooses among larger ones. With `endpoint`, the name is that of a model on that server.
    """
    options = JobOptions.among(locals())
    provider, languages = from_call(pipe, keywords, announces=progress, names=os.fspath(target))
    return run_job(os.fspath(source), os.fspath(target), provider, languages, options)


def run_job(
    source: str, target: str, provider: Provider, languages: LanguageChoice, options: JobOptions
) -> Report:
    with ExitStack() as stack:
        plan = plan_job(source, target, provider, languages, options, stack)
        parts = all_parts(plan) if options.merge else []  # before the input's long reading
        survey = Survey(plan)
        if options.dry_run:
            return dry_run_of(plan, survey, provider)
        if options.own_shard:
            return run_shard(plan, survey, provider, stack)
        if not options.merge:
            return publish(plan, run_plan(plan, survey, provider, stack))
        report = publish(plan, merged(parts, plan, survey, provider, stack))
        for part in parts:
            part.file.unlink(missing_ok=True)
        return report

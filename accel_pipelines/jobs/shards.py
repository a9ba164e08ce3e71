"""A job in shards, which share only the file system. Each writes a part, and a merge the output."""

import json
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from os.path import relpath
from typing import Any

from accel_pipelines.common.wording import Option
from accel_pipelines.errors import ResumeError, warn
from accel_pipelines.jobs.parts import Part, PartFacts, PartWriter
from accel_pipelines.jobs.plan import JobPlan
from accel_pipelines.jobs.planning.options import Shard
from accel_pipelines.jobs.planning.paths import PART_SUFFIX, WORK_SUFFIX
from accel_pipelines.jobs.progress import Progress
from accel_pipelines.jobs.report import Report, Tally
from accel_pipelines.jobs.run import Drafts, WorkDone, open_outputs, open_translator, translate_into
from accel_pipelines.jobs.state import changes_between
from accel_pipelines.jobs.survey import Survey
from accel_pipelines.translate.interfaces import Provider
from accel_pipelines.translate.routing import Router

_NAME = re.compile(rf"([0-9]+)-of-([0-9]+)(?:\{PART_SUFFIX}|\{WORK_SUFFIX})")
_MOST_NAMED = 20
_RECORDS_BETWEEN_UPDATES = 1000


def run_shard(plan: JobPlan, survey: Survey, provider: Provider, stack: ExitStack) -> Report:
    """One that is done is only checked, so that a whole array of them can be submitted again."""
    shard, place = plan.options.own_shard, plan.place
    assert shard and place and place.state
    if (file := plan.paths.part_of(shard)).exists() and not plan.options.restart:
        (part := Part(file, shard)).verify()
        router = _checked([part], plan, survey, provider)
        if part.records != survey.records:
            raise _misfit([shard], "this release cuts the input at other places")
        tally, work = Tally(**part.facts.tally), _work_of([part], router, survey.rows or 0)
        place.state.discard()
    else:
        if plan.options.restart:  # Or else a resumed run would take the old part for its own.
            open_translator(plan, survey, provider)  # A wrong model shows first.
            file.unlink(missing_ok=True)
        place.expect({file: None})
        writer = stack.enter_context(closing(PartWriter(place.draft_of(file))))
        tally, work = writer.tally, translate_into(writer, plan, survey, provider, stack)
        facts = PartFacts(
            str(shard), [survey.records.start, survey.records.stop], survey.fingerprint.as_fact(),
            plan.record_settings, place.state.routes, _models_of(work.router),
            place.state.fact("surroundings") or {}, tally.counts(),
            list(map(list, work.used_terms)), work.unmatched_patterns,
        )  # fmt: skip
        writer.finish(facts)
        place.publish()
    name = str(file) if plan.paths.target and plan.paths.target.is_absolute() else relpath(file)
    return Report.of({name: tally}, shard=str(shard), unit=plan.paths.unit, **work.for_the_report())


def all_parts(plan: JobPlan) -> list[Part]:
    folder = plan.paths.shards_folder
    names = filter(None, (_NAME.fullmatch(each.name) for each in folder.iterdir()))
    totals = (
        [plan.options.shard.total] if plan.options.shard else sorted({int(x[2]) for x in names})
    )
    if not totals:
        raise FileNotFoundError(
            f"There is nothing to merge in {folder}. Run each {Option.SHARD} first."
        )
    if len(totals) > 1:
        raise ResumeError(
            f"{folder} has the work of a job in {totals[0]} shards, and of one in {totals[-1]}. "
            "Delete the files of one, or choose one with " + Option.SHARD(f"0/{totals[-1]}") + "."
        )
    shards = [Shard(number, totals[0]) for number in range(totals[0])]
    if missing := [each for each in shards if not plan.paths.part_of(each).exists()]:
        raise ResumeError(
            f"Nothing was merged, as {folder} lacks the part of {_named(missing)}. Run that, or "
            "wait until it is done."
        )
    return [Part(plan.paths.part_of(each), each) for each in shards]


def merged(
    parts: Sequence[Part], plan: JobPlan, survey: Survey, provider: Provider, stack: ExitStack
) -> Drafts:
    work = _work_of(parts, _checked(parts, plan, survey, provider), 0)
    starts = [*(part.records.start for part in parts), survey.records.stop]
    if odd := [x.shard for x, end in zip(parts, starts[1:], strict=True) if x.records.stop != end]:
        raise _misfit(odd, "another release cut the input at other places")
    _warn_of_other_machines(parts)
    outputs, entries = open_outputs(plan, stack), survey.entries(plan.options.skip_bad)
    with closing(Progress(survey.rows, 0, plan.options.progress, plan.paths.unit)) as progress:
        for part in parts:
            with closing(part.translations()) as stored:
                for number, (found, entry) in enumerate(zip(stored, entries, strict=False)):
                    if len(found) != len(entry.record.units):
                        raise part.damage(f"it does not fit {entry.place}")
                    outputs.write(entry, found)
                    if number % _RECORDS_BETWEEN_UPDATES == 0:
                        progress.reach(outputs.rows)
        progress.reach(outputs.rows)
    if further := next(entries, None):  # Reading to the end also lets a format finish.
        raise ResumeError(f"The input has grown since the shards ran, at {further.place}.")
    outputs.finish()
    plan.inputs.warn_of_changes()
    return Drafts(outputs, work)


def _checked(parts: Sequence[Part], plan: JobPlan, survey: Survey, provider: Provider) -> Router:
    """Holds the parts to this command's settings, input and models, which it opens."""
    assert plan.place and plan.place.state
    settings, fingerprint = _as_stored([plan.record_settings, survey.fingerprint.as_fact()])
    _refuse_any({x.shard: changes_between(x.facts.settings, settings) for x in parts})
    other_input = "the input, or an option for reading it, has changed"
    _refuse_any({x.shard: other_input for x in parts if x.facts.input != fingerprint})
    # They keep their default models, as a stopped job does.
    if routes := {pair: hops for x in parts[::-1] for pair, hops in x.facts.routes.items()}:
        plan.place.state.note_routes(routes)
    router = open_translator(plan, survey, provider).router
    for pair in routes if router.detects else ():  # The report counts each pair's terms.
        source, _, target = pair.partition(" to ")
        router.between(source, target)
    models = _as_stored(_models_of(router))

    def changes(facts: PartFacts) -> str:
        found = (changes_between(own, models.get(pair, {})) for pair, own in facts.models.items())
        return next(filter(None, found), "")

    _refuse_any({part.shard: changes(part.facts) for part in parts})
    return router


def _refuse_any(causes: dict[Shard, str]) -> None:
    if first := next(filter(None, causes.values()), None):
        raise _misfit([shard for shard, cause in causes.items() if cause], first)


def _misfit(shards: Sequence[Shard], cause: str) -> ResumeError:
    return ResumeError(
        f"This job does not match the work of {_named(shards)}, as {cause}. Change that back, "
        f"or do the work again with {Option.SHARD} and {Option.RESTART}."
    )


def _warn_of_other_machines(parts: Sequence[Part]) -> None:
    first, *others = [part for part in parts if part.facts.surroundings] or parts[:1]
    for part in others:
        if changes := changes_between(first.facts.surroundings, part.facts.surroundings):
            warn(
                f"Between shards {first.shard} and {part.shard}, {changes}. Near-ties may fall "
                "otherwise than in one job."
            )
            break


def _work_of(parts: Sequence[Part], router: Router, resumed_rows: int) -> WorkDone:
    used = {(target, term) for part in parts for target, term in part.facts.used_terms}
    first, *others = (part.facts.unmatched_patterns for part in parts)
    unmatched = [each for each in first if all(each in own for own in others)]
    return WorkDone(router, resumed_rows, 0, time.monotonic(), used, unmatched)


def _models_of(router: Router) -> dict[str, dict[str, Any]]:
    return {pair: model.description() for pair, model in router.models.items()}


def _as_stored(value: object) -> Any:
    return json.loads(json.dumps(value))


def _named(shards: Iterable[Shard]) -> str:
    names = list(map(str, shards))
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return f"shard{'s' * (len(names) > 1)} {', '.join(names[:_MOST_NAMED])}{more}"

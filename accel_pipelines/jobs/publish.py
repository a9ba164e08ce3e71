"""A job's last step gives the drafts their names, once the memory knows them."""

from pathlib import Path

from accel_pipelines.common.publishing import STANDARD
from accel_pipelines.formats.tabular.tables import FORMULAS
from accel_pipelines.jobs.assets import copy_assets
from accel_pipelines.jobs.plan import JobPlan
from accel_pipelines.jobs.report import Report
from accel_pipelines.jobs.run import Drafts


def publish(plan: JobPlan, drafts: Drafts) -> Report:
    options, paths, place, memory = plan.options, plan.paths, plan.place, plan.memory
    assets: set[Path] = set()
    if place is not None and place.state is not None and options.rebuild_memory:
        memory.finish(drafts.outputs.tallies, drafts.work.router)
        paths = paths.without(memory.rebuild(plan.inputs.documents))
        place.state.discard()
    elif place is not None:
        if paths.is_folder:
            assets = copy_assets(plan)
        if drafts.outputs.review is not None and paths.review:
            drafts.outputs.review.write(place.draft_of(paths.review))
        place.check_unchanged()
        memory.finish(drafts.outputs.tallies, drafts.work.router)
        place.publish()
    tallies = {**memory.done, **drafts.outputs.tallies}
    return Report.of(
        {str(each.target or STANDARD): tallies[each] for each in paths.documents},
        guarded_formulas=plan.read_options.tally[FORMULAS],
        passed_over=[str(each) for each in paths.passed_over if each not in assets],
        assets=sorted(map(str, assets)),
        up_to_date=memory.up_to_date(),
        unit=paths.unit,
        rebuilt=options.rebuild_memory,
        edits=memory.edits,
        backups=list(map(str, memory.backups)),
        review=options.review and str(options.review),
        **drafts.work.for_the_report(),
    )

"""A job's first step: all that can be checked is checked, and its outputs are claimed.

No model is packed, though a cached one may be mapped, and no output changes.
"""

from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from accel_pipelines.common.digests import digest_of
from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.records import KEEP, ReadOptions
from accel_pipelines.formats.entries import Document
from accel_pipelines.formats.glossary import glossaries_from, glossary_files
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.jobs.inputs import Inputs
from accel_pipelines.jobs.job_memory import JobMemory
from accel_pipelines.jobs.planning.options import JobOptions
from accel_pipelines.jobs.planning.paths import Paths, plan_paths
from accel_pipelines.jobs.ray.session import check_ray
from accel_pipelines.jobs.work_directory import WorkDirectory, work_directory
from accel_pipelines.languages.defaults import STANDARD_QUALITY
from accel_pipelines.providers.named import OneModel
from accel_pipelines.translate.interfaces import (
    DefaultsProvider,
    LanguageChoice,
    Provider,
    TextOptions,
)
from accel_pipelines.translate.protect.protection import Protection


@dataclass(frozen=True)
class JobPlan:
    source: Path
    languages: LanguageChoice
    options: JobOptions
    text_options: TextOptions
    read_options: ReadOptions
    settings: dict[str, object]  # those that decide the stored results
    paths: Paths
    place: WorkDirectory | None  # None for standard output
    memory: JobMemory
    inputs: Inputs  # without those whose outputs are up to date

    @property
    def record_settings(self) -> dict[str, object]:
        """Those that a record's stored translations depend on."""
        review = {"--review": True} if self.options.review else {}
        return self.settings | review | self.memory.description()


def plan_job(
    source: str,
    target: str,
    provider: Provider,
    languages: LanguageChoice,
    options: JobOptions,
    stack: ExitStack,
) -> JobPlan:
    """`stack` holds what is opened."""
    targets = languages.targets
    if languages.detects and not targets:
        raise ValueError(
            f"{Option.FROM('auto')} needs the target language. Name it with {Option.TO}."
        )
    paths = plan_paths(source, target, targets, options, glossary_files(options.glossary, targets))
    text_options = TextOptions(
        glossaries_from(options.glossary, targets),
        options.split,
        Protection(options.protect),
        assesses=bool(options.review),
        near_matches=options.near_matches,
    )
    _check_flagged(options.flagged, paths.documents)
    if options.ray:
        if isinstance(provider, OneModel) and provider.is_remote:
            raise ValueError(
                f"With {Option.ENDPOINT} the server runs the model, so leave out {Option.RAY}."
            )
        check_ray(options.ray)
    terms = [each.description() for each in text_options.glossaries.values()]
    glossary = digest_of(terms if len(terms) > 1 else terms[0]) if any(terms) else None
    settings = options.description() | {"--glossary": glossary}
    settings |= languages.description(provider.chooses)
    if isinstance(provider, DefaultsProvider) and provider.quality != STANDARD_QUALITY:
        settings["--quality"] = provider.quality

    place = scratch = None
    if options.dry_run or (options.own_shard and options.memory):
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="accel-pipelines-")))
    if (options.shard or options.merge) and not options.dry_run:
        stack.callback(_remove_if_empty, paths.shards_folder)
    if paths.target:
        own = (
            replace(paths, own_work_folder=scratch / "job")
            if scratch and options.dry_run
            else paths
        )
        place = stack.enter_context(work_directory(own, options.overwrite, options.restart))
    # A stopped job keeps its default models, even for a pair that is refused by now.
    has_chosen = provider.chooses and place and place.state and place.state.routes
    own_target = targets[0] if has_chosen and not options.restart else provider.check(languages)
    read_options = options.read_options(targets or [own_target], paths.is_folder)
    read_options = replace(read_options, is_live=not paths.rereadable and paths.target is None)
    memory = JobMemory(options, paths, read_options, settings, place, scratch)
    stack.enter_context(closing(memory))
    if place is not None:
        place.expect(memory.replaceable)
        paths = paths.without(_in_the_way(paths, place) | memory.refusals)
        place.claim(paths.written, settings, _remedy(paths.documents))
    documents = memory.begin(paths.documents)
    inputs = stack.enter_context(closing(Inputs(documents, read_options, memory.existing)))
    if paths.is_folder:
        paths = paths.without(inputs.drop_unreadable(options.skip_bad))
    return JobPlan(
        Path(source), languages, options, text_options, read_options, settings, paths, place,
        memory, inputs,
    )  # fmt: skip


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _check_flagged(flagged: str, documents: list[Document]) -> None:
    others = [each.name for each in documents if not FORMATS[each.format].is_dataset]
    if flagged != KEEP and others:
        raise ValueError(
            f"{Option.FLAGGED(flagged)} is for the rows of CSV, TSV, JSON and Parquet, and "
            f"{others[0]} is none of those."
        )


def _remedy(documents: list[Document]) -> str:
    has_keys = any(FORMATS[each.format].has_keys for each in documents)
    return (
        f" That discards its translations, which {Option.UPDATE} keeps as it fills the rest."
        * has_keys
    )


def _in_the_way(paths: Paths, place: WorkDirectory) -> dict[Document, Exception]:
    """The optional documents whose output's name is taken."""
    errors: dict[Document, Exception] = {}
    for document in filter(lambda each: each.is_optional, paths.documents):
        try:
            place.check_free(filter(None, [document.target, document.flags]), _remedy([document]))
        except FileExistsError as error:
            errors[document] = error
    return errors

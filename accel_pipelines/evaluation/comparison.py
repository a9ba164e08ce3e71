"""`evaluate`: models' translations of the same texts, scored against people's."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from accel_pipelines.common.publishing import File, check_writable, move, new_name_in
from accel_pipelines.common.wording import Option
from accel_pipelines.evaluation.contenders import (
    Contender,
    TimedRun,
    Workload,
    contenders_from,
    timed_runs,
)
from accel_pipelines.evaluation.kept import shares_kept
from accel_pipelines.evaluation.page import write_page
from accel_pipelines.evaluation.references import References, Texts, read_references, spread
from accel_pipelines.evaluation.results import Evaluation, ModelResult
from accel_pipelines.evaluation.scores import Metric
from accel_pipelines.formats.glossary import glossaries_from
from accel_pipelines.memory.exchange.spreadsheets import SUFFIXES, write_table
from accel_pipelines.translate.interfaces import TextOptions
from accel_pipelines.translate.protect.protection import Protection


def evaluate(
    models: Any = None,
    source: Texts | None = None,
    reference: Texts | None = None,
    *,
    memory: File | None = None,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    split: bool = True,
    glossary: Any = None,
    protect: str | Sequence[str] | None = None,
    encoding: str = "utf-8",
    limit: int | None = None,
    report: File | None = None,
    outputs: File | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **keywords: Any,
) -> Evaluation:
    """Translate texts as a job does, with each model, and score the results against people's.

    Args:
        models: A model's name, a translation pipeline, None for the pair's default, or a list of
            them. A dict holds a `model` with keywords of its own, such as `endpoint`.
        source: A file with a text on each line, a list of texts, or a file with keys. Alone, a
            table, TMX or a bilingual catalogue.
        reference: People's translations of the source, in the same form.
        memory: Alone, its people's entries are the references. Beside a source, texts are looked
            up in it, as a job would.
        limit: The most texts, taken from all over.
        report: An HTML page to write.
        outputs: A CSV, TSV or XLSX file to write, with all the texts.
        keywords: As for `translate_texts`. `precision`, `num_beams` and `quality` may be lists,
            and each model is then tried with each value.
    """
    if limit is not None and not (isinstance(limit, Integral) and limit > 0):
        raise ValueError(f"limit must be a whole number from 1 up, not {limit!r}.")
    _check_files(report, outputs, overwrite, [source, reference, memory, glossary])
    is_from_memory = source is None and reference is None
    references = read_references(
        source, reference, memory if is_from_memory else None, (src_lang, tgt_lang), encoding
    )
    languages = {"src_lang": references.source_language, "tgt_lang": references.target_language}
    contenders = contenders_from(models, keywords | languages)
    if languages["src_lang"] is None and any(each.model is None for each in contenders):
        raise ValueError(f"A default model needs the source language. Name it with {Option.FROM}.")
    glossaries = glossaries_from(glossary, [*filter(None, [references.target_language])])
    workload = Workload(
        spread(references.pairs, limit or len(references.pairs)),
        TextOptions(glossaries, split, Protection(protect)),
        None if is_from_memory else memory,
        progress,
    )
    found = []
    for run in timed_runs(contenders, workload):
        found.append(run)
        if progress:
            print(f"Done: {len(found)} of {len(contenders)}, {run.name}", file=sys.stderr)
    evaluation = _scored(contenders, found, workload, references)
    if report is not None:
        _publish(report, lambda draft: write_page(draft, evaluation))
    if outputs is not None:
        _publish(outputs, lambda draft: _write_outputs(draft, Path(outputs), evaluation))
    return evaluation


def _check_files(
    report: File | None, outputs: File | None, overwrite: bool, inputs: list[Any]
) -> None:
    read = {Path(each).resolve() for each in inputs if isinstance(each, str | os.PathLike)}
    for given, suffixes in (report, (".html", ".htm")), (outputs, SUFFIXES):
        if given is None:
            continue
        if (file := Path(given)).suffix.lower() not in suffixes:
            raise ValueError(f"{file} must end in {' or '.join(suffixes)}.")
        if file.resolve() in read:
            raise FileExistsError(f"{file} is an input. Choose another name.")
        if file.exists() and not overwrite:
            raise FileExistsError(f"{file} exists. Pass {Option.OVERWRITE} to replace it.")
        check_writable(file)


def _scored(
    contenders: Sequence[Contender],
    found: Sequence[TimedRun],
    workload: Workload,
    references: References,
) -> Evaluation:
    pairs, languages = workload.pairs, found[0].languages
    if others := {each.languages[1] for each in found} - {languages[1]}:
        raise ValueError(
            f"The models write {languages[1]} and {others.pop()}. Name one with {Option.TO}."
        )
    chrf, bleu = Metric.chrf(pairs), Metric.bleu(pairs, languages[1])
    results, first = [], None
    for contender, run in zip(contenders, found, strict=True):
        texts, flags = run.outputs, run.flags
        counts = chrf.counts(texts), bleu.counts(texts)
        terms, spans = shares_kept(pairs, texts, workload.options, languages)
        result = ModelResult(
            model=run.name,
            endpoint=contender.address,
            precision=run.precision,
            num_beams=run.num_beams,
            chrf=chrf.score(counts[0]),
            bleu=bleu.score(counts[1]),
            chrf_difference=chrf.difference(counts[0], first[0]) if first else None,
            bleu_difference=bleu.difference(counts[1], first[1]) if first else None,
            terms_kept=terms,
            spans_kept=spans,
            flagged_texts=sum(map(bool, flags)),
            flags=dict(Counter(reason for own in flags for reason in sorted(own))),
            from_memory=run.from_memory,
            texts_per_second=len(pairs) / run.seconds,
            peak_megabytes=run.peak_megabytes,
            outputs=texts,
            chrf_by_text=list(map(chrf.score, counts[0])),
        )
        results.append(result)
        first = first or counts
    return Evaluation(
        results,
        *languages,
        left_out=dict(references.left_out),
        signatures={"chrf": chrf.signature, "bleu": bleu.signature},
        sources=[pair.source for pair in pairs],
        references=[pair.translation for pair in pairs],
    )


def _write_outputs(draft: Path, name: Path, evaluation: Evaluation) -> None:
    header = ["source", "reference", *(each.label for each in evaluation.results)]
    columns = evaluation.sources, evaluation.references, *(e.outputs for e in evaluation.results)
    write_table(draft, name, header, zip(*columns, strict=True))


def _publish(file: File, write: Callable[[Path], None]) -> None:
    (target := Path(file).resolve()).parent.mkdir(parents=True, exist_ok=True)
    draft = new_name_in(target.parent)
    try:
        write(draft)
        move(draft, target)
    finally:
        draft.unlink(missing_ok=True)

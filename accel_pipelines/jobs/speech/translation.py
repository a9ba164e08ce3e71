"""Passes a transcript through the translation of subtitles, which reads sentences across cues."""

import html
import io
import sqlite3
from collections.abc import Sequence

from accel_pipelines.jobs.formats.cues import blocks
from accel_pipelines.jobs.formats.glossary import glossary_from
from accel_pipelines.jobs.formats.lines import Lines
from accel_pipelines.jobs.formats.records import Reading, Record
from accel_pipelines.jobs.formats.subtitles import read_webvtt
from accel_pipelines.jobs.models import Models
from accel_pipelines.jobs.scheduler import Scheduler
from accel_pipelines.jobs.sentence_cache import SentenceCache
from accel_pipelines.jobs.speech.transcript import Transcript, flag
from accel_pipelines.jobs.speech.writers import webvtt_of
from accel_pipelines.jobs.steps import together
from accel_pipelines.jobs.text.results import Translation
from accel_pipelines.jobs.text.translator import TextTranslator
from accel_pipelines.jobs.workers import ThisProcess
from accel_pipelines.loading.digests import digest_of
from accel_pipelines.pipelines.sentence_model import SentenceModel

_NAME = "the transcript"


def translated(
    transcript: Transcript, target: str, model: SentenceModel, database: sqlite3.Connection
) -> Transcript:
    source, reading = (
        webvtt_of(transcript.cues),
        Reading((), [target], "utf-8", None, None, False, False),
    )
    records = list(read_webvtt(io.BytesIO(source.encode()), _NAME, reading))
    translator = TextTranslator(model, glossary_from(None), True)
    work = (
        (together([translator.translate(cell.text) for cell in record.cells]), len(record.content))
        for record in records
    )
    cache = SentenceCache(database, digest_of(sorted(model.description().items())))
    found = list(
        zip(
            records, Scheduler(work, ThisProcess(Models({"": model})), cache).results(), strict=True
        )
    )

    written = "".join(record.render([each.text for each in own]) for record, own in found)
    lines = Lines(io.BytesIO(written.encode()), _NAME, "utf-8", True)
    texts = [
        " ".join(line.text for line in each.text) for each in blocks(lines, True) if each.times
    ]
    cues = [
        cue._replace(text=html.unescape(text) or cue.text)
        for cue, text in zip(transcript.cues, texts, strict=True)
    ]
    return Transcript(target, cues, transcript.flags + _flags(transcript, found))


def _flags(
    transcript: Transcript, found: Sequence[tuple[Record, Sequence[Translation]]]
) -> list[dict[str, object]]:
    flags = []
    for record, translations in found:
        for each in (each for translation in translations for each in translation.flags):
            cues = transcript.cues[(record.row or 1) - 1 :][: record.rows]
            flags.append(flag(each.reason, cues[0].start, cues[-1].end, each.source, each.output))
    return flags

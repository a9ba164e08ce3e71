"""What the tests of imports and exports share."""

from contextlib import closing
from pathlib import Path

from accel_pipelines import list_memory, translate_file
from accel_pipelines.memory.exchange.transfer import add_units
from accel_pipelines.memory.human_entries import TmUnit
from accel_pipelines.memory.store import TranslationMemory

NONE = {"added": 0, "known": 0, "by_model": 0, "empty": 0}


def put(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def output_for(pipe, name, text=None, memory="tm", **options):
    source, target = put(name, text) if text else name, Path(f"out.{Path(name).name}")
    target = target.with_name(target.name.replace("_en.arb", ".arb"))
    options |= {"memory": memory, "overwrite": True, "progress": False}
    output_for.report = translate_file(pipe, source, target, **options)
    return target.read_text(encoding="utf-8")


def entries(memory="tm"):
    return [(e["source"], e["translation"], e["context"]) for e in list_memory(memory)]


def remember(triples, memory="tm"):
    with closing(TranslationMemory(memory)) as opened:
        add_units(opened, (TmUnit("en", "de", s, t, context=c) for s, t, c in triples), 0)

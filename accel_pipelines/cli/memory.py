"""The `memory` command: translations into a translation memory, and out of it."""

import argparse
import json

from accel_pipelines.jobs.memory.exchange import export_memory, import_memory

_WORDS = {
    "added": "Added",
    "known": "Known already",
    "by_model": "A model's",
    "empty": "Empty",
    "by_people": "People's",
}


def run(arguments: argparse.Namespace) -> int:
    memory, file = arguments.memory, arguments.file
    languages = {"src_lang": arguments.src_lang, "tgt_lang": arguments.tgt_lang}
    if arguments.action == "import" and (arguments.only_people or arguments.overwrite):
        raise ValueError("--only-people and --overwrite are for an export.")
    if arguments.action == "export" and arguments.encoding != "utf-8":
        raise ValueError("--encoding is for an import. An export is in UTF-8.")
    if arguments.action == "import":
        counts = import_memory(memory, file, **languages, encoding=arguments.encoding)
        words = _WORDS | {"by_model": "A model's, unedited, and so left out"}
    else:
        more = {"only_people": arguments.only_people, "overwrite": arguments.overwrite}
        counts, words = export_memory(memory, file, **languages, **more), _WORDS
    shown = [name for at, name in enumerate(counts) if counts[name] or not at]
    summary = " ".join(f"{words[name]}: {counts[name]:,}." for name in shown)
    print(json.dumps(counts) if arguments.json else summary)
    return 0

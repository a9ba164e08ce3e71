"""Every command's options. It imports neither torch nor transformers, so `--help` is quick."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from accel_pipelines.cli import values
from accel_pipelines.cli.usage import PROGRAM, CommandParser, ShowVersion
from accel_pipelines.common.precisions import PRECISIONS
from accel_pipelines.common.simd import has_fast_int8
from accel_pipelines.common.tasks import SUMMARIZATION, TEXT_TO_TEXT, TRANSLATION
from accel_pipelines.dropin.accelerators.names import ALIASES, AUTO, NAMES, NONE
from accel_pipelines.formats.base.records import FLAGGED, KEEP
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.languages.defaults import QUALITIES
from accel_pipelines.server.limits import Limits
from accel_pipelines.shortlist import DEFAULT_SIZE
from accel_pipelines.speech.paths import SUFFIXES


def make_parser() -> CommandParser:
    """A command's name is also that of the module whose `run` does it."""
    about = "Translate, transcribe and serve with transformers' models, fast on a CPU."
    parser = CommandParser(_EXAMPLES[_translate], prog=PROGRAM, description=about)
    parser.add_argument("--version", action=ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True, prog=PROGRAM
    )
    for add_options, example in _EXAMPLES.items():
        name, own = add_options.__name__.removeprefix("_"), add_options.__doc__
        parser.commands[name] = commands.add_parser(
            name, help=own, description=own, example=example
        )
        add_options(parser.commands[name])
    return parser


def _offline(add: Callable[..., object]) -> None:
    add("--offline", action="store_true", help="use only cached files, and ask no server")


def _precision(add: Callable[..., object]) -> None:
    here = ", but here float32 is the fastest" * (not has_fast_int8())
    add("--precision", choices=PRECISIONS, help=f"int8 is the fastest on most CPUs{here}")


def _quality(add: Callable[..., object], of: str = "--model", dest: str = "quality") -> None:
    add("--quality", dest=dest, choices=QUALITIES,
        help=f"in {of}'s place; best takes a translator of about 2B parameters")  # fmt: skip


def _endpoint(add: Callable[..., object]) -> None:
    add("--endpoint", metavar="URL",
        help="an OpenAI-compatible server that runs --model, such as vLLM or Ollama")  # fmt: skip


def _hardware(add: Callable[..., object]) -> None:
    add("--threads", metavar="N", type=values.count, help="all usable cores by default")
    add("--device", type=values.device, help="such as cpu, cuda or 0")


def _accelerator(add: Callable[..., object]) -> None:
    add("--accelerator", choices=[AUTO, NONE, *NAMES, *ALIASES], metavar="NAME",
        help="one of %(choices)s")  # fmt: skip


def _json_summary(add: Callable[..., object]) -> None:
    add("--json", action="store_true", help="print the result as one JSON object")


def _reporting(add: Callable[..., object]) -> None:
    add("--quiet", dest="progress", action="store_false", help="print only warnings and errors")
    _json_summary(add)


class _Once(argparse.Action):
    """argparse would keep the last of several values, in silence."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option: str | None = None) -> None:
        if getattr(namespace, self.dest) not in (None, value):
            parser.error(f"{option} takes one value in this command")
        setattr(namespace, self.dest, value)


class _InOrder(argparse.Action):
    """Several options share one list, where each value has its option's name."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option: str | None = None) -> None:
        name = self.option_strings[0].removeprefix("--")
        setattr(namespace, self.dest, [*getattr(namespace, self.dest), (name, value)])


def _prompt(add: Callable[..., object]) -> None:
    add("--prompt", metavar="TEMPLATE", type=values.prompt,
        help="with {text}, and {source_language} and {target_language} if you like")  # fmt: skip


def _model_options(add: Callable[..., object], running: bool) -> None:
    """Unless `running`, only those that an export keeps."""
    _offline(add)
    _prompt(add)
    _precision(add)
    add(
        "--beams",
        dest="num_beams",
        metavar="N",
        type=values.count,
        help="4 for most encoder-decoders; 1 is faster",
    )
    add("--shortlist", metavar="FILE", type=values.shortlist, help="score only these tokens")
    if running:
        _accelerator(add)
        _hardware(add)


def _text_options(add: Callable[..., object]) -> None:
    add("--no-split", dest="split", action="store_false", help="keep a line's sentences together")
    add("--glossary", metavar="FILE", help="CSV or TBX: terms to translate in one way, or to keep")
    _protect(add)


def _protect(add: Callable[..., object]) -> None:
    add("--protect", action="append", default=[], metavar="REGEX",
        help="keep what matches as it is, such as 'SKU-[0-9]+'; repeatable")  # fmt: skip


def _translate(parser: argparse.ArgumentParser) -> None:
    """Translate a file or a folder. If it is stopped, the same command carries on."""
    parser.add_argument("input", metavar="INPUT", help="a file, a folder, or - for standard input")
    parser.add_argument("-o", "--output", required=True,
        help="the same, or - for standard output; {lang} stands for each target")  # fmt: skip
    add = parser.add_argument_group("the model").add_argument
    add("--model", help="a hub id, a folder or an export; by default, one for each pair")
    _quality(add)
    _endpoint(add)
    add("--from", dest="source", metavar="LANGUAGE", help="such as en, or auto for each text's")
    add("--to", dest="targets", action="append", metavar="LANGUAGES",
        help="such as de, or de,fr; repeatable")  # fmt: skip
    _model_options(add, running=True)

    add = parser.add_argument_group("the input").add_argument
    add("--column", dest="columns", action="append", default=[], metavar="NAME",
        help="a column, or a path such as messages[*].content; repeatable")  # fmt: skip
    add("--include", action="append", default=[], metavar="PATTERN",
        help="only a folder's files that match, such as '*.json'; repeatable")  # fmt: skip
    add("--exclude", action="append", default=[], metavar="PATTERN", help="all but those")
    add("--format", choices=FORMATS, metavar="NAME", help="where the file's name does not say")
    add("--encoding", default="utf-8", help="the input's, if it has no byte-order mark")
    add(
        "--separator", type=values.character, metavar="SIGN", help="of a CSV file, if it is misread"
    )
    add(
        "--limit", type=values.count, metavar="N", help="only each file's first N rows, for a trial"
    )
    add("--skip-bad", action="store_true", help="carry bad rows over untranslated, and flag them")

    add = parser.add_argument_group("the text").add_argument
    _text_options(add)
    add("--max-line-length", type=values.count, metavar="N", help="of subtitles, in characters")

    add = parser.add_argument_group("people's corrections").add_argument
    add("--memory", metavar="FILE", help="a translation memory, which lasts between jobs")
    add("--update", action="store_true", help="keep the output's edits, and translate what is new")
    add("--rebuild-memory", action="store_true",
        help="change no output, but learn its edits into a memory that lacks it")  # fmt: skip
    add("--near-matches", action="store_true",
        help="use and flag entries that differ only in case or last punctuation")  # fmt: skip
    add("--review", metavar="SHEET", help="a .csv or .xlsx to write, with the most doubtful first")

    add = parser.add_argument_group("the output").add_argument
    add("--overwrite", action="store_true", help="replace an existing output")
    add("--replace-source", action="store_true", help="put each translation in its source's place")
    add("--replace-columns", action="store_true", help="overwrite a column of the new one's name")
    add("--flagged", choices=FLAGGED, default=KEEP,
        help="for a dataset's flagged rows; mark adds the column translation_flags")  # fmt: skip
    add("--no-formula-guard", dest="formula_guard", action="store_false",
        help="leave new cells that a spreadsheet would run as they are")  # fmt: skip

    add = parser.add_argument_group("the job").add_argument
    add("--restart", action="store_true", help="start again, and do not resume")
    add("--ray", nargs="?", const=True, default=False, metavar="ADDRESS",
        help="spread the job over a Ray cluster, or over a local Ray")  # fmt: skip
    add("--shard", metavar="I/N", help="do only part I of N, counted from 0, for a later --merge")
    add("--merge", action="store_true", help="write the output from all the shards' parts")
    add("--dry-run", action="store_true", help="count and estimate the work, and write nothing")
    _reporting(add)


def _transcribe(parser: argparse.ArgumentParser) -> None:
    """Turn recordings into text or subtitles. If it is stopped, the same command carries on."""
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="audio or video files, or folders"
    )
    parser.add_argument("-o", "--output", required=True,
        help="a file, a folder for several recordings, or - for standard output")  # fmt: skip
    add = parser.add_argument_group("the models").add_argument
    add("--model", required=True, help="a Whisper: its hub id or folder")
    _offline(add)
    add("--from", dest="source", metavar="LANGUAGE", help="the spoken one, or else it is detected")
    add(
        "--to",
        dest="target",
        action=_Once,
        metavar="LANGUAGE",
        help="any but en needs --translator or --quality",
    )
    add("--translator", metavar="MODEL", help="a translation model, for the cues")
    _quality(add, "--translator", "translator_quality")
    add("--memory", metavar="FILE", help="a translation memory, for --translator")
    _precision(add)
    add("--beams", metavar="N", type=values.count, default=5, help="Whisper's (%(default)s)")
    _hardware(add)

    add = parser.add_argument_group("the speech").add_argument
    add(
        "--prompt", dest="spoken_prompt", metavar="TEXT", help="in the style and spelling to follow"
    )
    add("--glossary", metavar="FILE", help="names to spell rightly, and terms for --translator")
    add("--channels", default="auto", metavar="CHOICE", help="auto, mix, each, or a number from 1")
    add(
        "--no-vad",
        dest="vad",
        action="store_false",
        help="give Whisper all the sound, as for songs",
    )

    add = parser.add_argument_group("the job").add_argument
    add("--format", choices=SUFFIXES, help="by the output's name, or srt for a folder")
    add("--overwrite", action="store_true", help="replace an existing output")
    add("--restart", action="store_true", help="drop an unfinished job that had other settings")
    _reporting(add)


def _serve(parser: argparse.ArgumentParser) -> None:
    """Serve LibreTranslate's API over HTTP. All requests share the model's batches."""
    add = parser.add_argument_group("the models").add_argument
    add("--model", dest="models", action="append", metavar="MODEL",
        help="a hub id, a folder or an export; repeatable; or the default models")  # fmt: skip
    _quality(add)
    _endpoint(add)
    for option, name in ("--from", "sources"), ("--to", "targets"):
        add(option, dest=name, action="append", metavar="LANGUAGES",
            help="such as de, or de,fr; by default, all that the model declares")  # fmt: skip
    _model_options(add, running=True)

    add = parser.add_argument_group("the text").add_argument
    _text_options(add)
    add("--memory", metavar="FILE", help="a translation memory, which also keeps new translations")

    add = parser.add_argument_group("access").add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    add("--port", type=values.port, default=5000, help="or 0 for a free one (%(default)s)")
    add("--api-key", dest="api_keys", action="append", metavar="KEY",
        help="repeatable; or set ACCEL_PIPELINES_API_KEY, which ps does not show")  # fmt: skip
    add("--no-api-key", action="store_true", help="let anyone in, even beyond loopback")
    add("--allow-origin", dest="origins", action="append", default=[], metavar="ORIGIN",
        help="a site whose pages may call it, such as https://example.org; repeatable")  # fmt: skip
    add("--allow-host", dest="hosts", action="append", default=[], metavar="NAME",
        help="a further name that it is reached by, as behind a proxy; repeatable")  # fmt: skip

    add = partial(parser.add_argument_group("limits").add_argument, type=values.count, metavar="N")
    add("--max-characters", default=Limits.characters, help="of a request (%(default)s)")
    add("--max-file-size", default=Limits.megabytes, help="in MB (%(default)s)")
    add("--max-queue", default=Limits.queue, help="requests translated at a time (%(default)s)")
    add("--timeout", default=Limits.seconds, help="of a request, in seconds (%(default)s)")


def _memory(parser: argparse.ArgumentParser) -> None:
    """Import, export, list, search or remove the translations of a translation memory."""
    add = parser.add_argument
    add("action", choices=["import", "export", "list", "search", "remove"], help="what to do")
    # With `nargs="*"`, argparse would refuse those that come after an option.
    add("operands", nargs="+", metavar="FILE|TEXT|ID",
        help="a file, or one with keys and its translation; a text to search for; ids to remove",
    ).required = False  # fmt: skip
    add("--memory", required=True, metavar="FILE", help="the translation memory")
    _json_summary(add)
    add = parser.add_argument_group("languages").add_argument
    add("--from", dest="src_lang", action=_Once, metavar="LANGUAGE", help="only this source")
    add("--to", dest="tgt_lang", action=_Once, metavar="LANGUAGE", help="only this target")
    add = parser.add_argument_group("import and export").add_argument
    add("--encoding", type=values.encoding, default="utf-8", help="of a file to import")
    add("--only-people", action="store_true", help="export none of the models' translations")
    add("--overwrite", action="store_true", help="export over an existing file")


def _references(parser: argparse.ArgumentParser, of_memory: str) -> Callable[..., object]:
    add = parser.add_argument_group("people's translations").add_argument
    add("--source", action=_Once, metavar="FILE",
        help="lines of text, or a file with keys; alone, a table, TMX or PO")  # fmt: skip
    add("--reference", action=_Once, metavar="FILE", help="the source's translation, in its form")
    add("--memory", action=_Once, metavar="FILE", help=of_memory)
    add("--from", dest="src_lang", action=_Once, metavar="LANGUAGE", help="such as en")
    add("--to", dest="tgt_lang", action=_Once, metavar="LANGUAGE", help="such as de")
    add("--encoding", type=values.encoding, default="utf-8", help="of the files")
    return add


def _evaluate(parser: argparse.ArgumentParser) -> None:
    """Compare the quality and speed of models and their settings on your own translations."""
    add = _references(parser, "alone, its people's entries; beside --source, as a job uses it")
    add("--limit", type=values.count, metavar="N", help="only N texts, from all over")

    add = parser.add_argument_group(
        "the models, each of which is compared with the first"
    ).add_argument
    in_order = partial(add, dest="models", action=_InOrder, default=[])
    in_order("--model", metavar="MODEL", help="a hub id, a folder or an export; repeatable")
    in_order("--quality", choices=QUALITIES, help="the pair's default model; repeatable")
    in_order("--endpoint", metavar="URL", help="an OpenAI-compatible server, for the next --model")
    add("--precision", action="append", choices=PRECISIONS, help="repeatable")
    add(
        "--beams",
        dest="num_beams",
        action="append",
        metavar="N",
        type=values.count,
        help="repeatable",
    )
    _accelerator(add)
    for add_option in _prompt, _hardware, _offline:
        add_option(add)
    _text_options(parser.add_argument_group("the text").add_argument)

    add = parser.add_argument_group("the results").add_argument
    add(
        "--report", metavar="PAGE", help="an .html to write, with a chart and the texts that differ"
    )
    add("--outputs", metavar="TABLE", help="a .csv or .xlsx to write, with all translations")
    add("--overwrite", action="store_true", help="replace those files")
    _reporting(add)


def _adapt(parser: argparse.ArgumentParser) -> None:
    """Tune a model on people's translations. If it is stopped, the same command carries on."""
    parser.add_argument("-o", "--output", required=True, metavar="FOLDER", help="for the new model")
    _protect(_references(parser, "a translation memory, for its people's entries"))

    add = parser.add_argument_group("the model").add_argument
    add("--model", action=_Once, help="a hub id or a folder; by default, the pair's own")
    for add_option in _prompt, _hardware, _offline:
        add_option(add)

    add = parser.add_argument_group("the run").add_argument
    add("--minutes", type=values.minutes, metavar="N", help="learn only what fits into this time")
    add("--overwrite", action="store_true", help="replace a model that adapt wrote there")
    add("--restart", action="store_true", help="drop an unfinished run")
    _reporting(add)


def _export(parser: argparse.ArgumentParser) -> None:
    """Write a folder with TorchScript modules, which loads without the original checkpoint."""
    add = parser.add_argument
    add("-o", "--output", required=True, type=Path, metavar="FOLDER", help="for the export")
    add("--task", choices=[TRANSLATION, SUMMARIZATION, TEXT_TO_TEXT], default=TRANSLATION,
        help="%(default)s by default")  # fmt: skip
    add("--overwrite", action="store_true", help="write into a folder that is not empty")
    add = parser.add_argument_group("the model").add_argument
    add("--model", required=True, help="a hub id, a folder or an export")
    add("--from", dest="src_lang", metavar="LANGUAGE", help="such as en")
    add("--to", dest="tgt_lang", action=_Once, metavar="LANGUAGE", help="such as de")
    _model_options(add, running=False)


def _shortlist(parser: argparse.ArgumentParser) -> None:
    """Build a shortlist of target tokens from text in the target language."""
    add = parser.add_argument
    add("input", type=Path, metavar="TEXT", help="a file with a sentence or a text on each line")
    add("-o", "--output", required=True, type=Path, metavar="FILE", help="a .json to write")
    add("--size", type=values.count, default=DEFAULT_SIZE, help="the most tokens (%(default)s)")
    add("--encoding", type=values.encoding, default="utf-8", help="of the text")
    add("--overwrite", action="store_true", help="replace an existing output")
    _json_summary(add)
    add = parser.add_argument_group("the model").add_argument
    add("--model", required=True, help="a hub id, a folder or an export, for its tokenizer")
    _offline(add)


def _prepare(parser: argparse.ArgumentParser) -> None:
    """Download a model, pack its weights and compile its kernels, as for a container image."""
    add = parser.add_argument
    add("task", metavar="TASK", help="such as translation_en_to_de or automatic-speech-recognition")
    add = parser.add_argument_group("the model").add_argument
    add("--model", help="a hub id, a folder or an export; by default, the task's own")
    _quality(add)
    _offline(add)
    _precision(add)
    add("--shortlist", metavar="FILE", type=values.shortlist, help="score only these tokens")
    _accelerator(add)


def _info(parser: argparse.ArgumentParser) -> None:
    """Show the CPU's features, the versions, and which accelerators are usable."""
    _json_summary(parser.add_argument)


def _bench(parser: argparse.ArgumentParser) -> None:
    """Try each usable accelerator and precision on your own text."""
    add = parser.add_argument
    add("task", metavar="TASK", help="such as translation_en_to_de or text-classification")
    add("--input", required=True, type=Path, help="one text on each line, or a .jsonl of inputs")
    add("--limit", type=values.count, default=100, metavar="N", help="of lines (%(default)s)")
    _json_summary(add)
    add = parser.add_argument_group("what to try").add_argument
    add("--model", required=True, help="a hub id or a folder")
    _offline(add)
    add("--accelerator", action="append", choices=[AUTO, *NAMES], metavar="NAME",
        help="only this one; repeatable")  # fmt: skip
    add("--precision", action="append", choices=PRECISIONS, help="repeatable")
    _hardware(add)
    add("--set", action="append", type=values.keyword, default=[], metavar="NAME=VALUE",
        help="a further argument of pipeline(), such as num_beams=1")  # fmt: skip


def _cache(parser: argparse.ArgumentParser) -> None:
    """List the cached weights, or clear them."""
    parser.add_argument(
        "action", nargs="?", choices=["list", "clear"], default="list", help="list by default"
    )
    _json_summary(parser.add_argument)


_T5 = "--model google-t5/t5-small"
_EXAMPLES = {
    _translate: "translate reviews.csv -o reviews.de.csv --column text --from en --to de",
    _transcribe: "transcribe talk.mp4 -o talk.srt --model openai/whisper-base --precision int8",
    _serve: "serve --from en --to de,fr --precision int8",
    _memory: "memory import agency.tmx --memory shop.tm",
    _evaluate: f"evaluate --source de.po {_T5} --beams 4 --beams 1",
    _adapt: f"adapt --memory shop.tm {_T5} --from en --to de -o shop-model",
    _export: f"export {_T5} --from en --to de -o t5-de",
    _shortlist: f"shortlist german.txt -o de.json {_T5}",
    _prepare: f"prepare translation_en_to_de {_T5} --precision int8",
    _info: "info",
    _bench: f"bench translation_en_to_de {_T5} --input lines.txt",
    _cache: "cache clear",
}

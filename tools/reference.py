"""Writes the manual's generated parts from the code, between their marks."""

import argparse
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from accel_pipelines.cli.exit_codes import ExitCode
from accel_pipelines.cli.parser import make_parser
from accel_pipelines.common.wording import Option
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.models.registry import FAMILIES
from accel_pipelines.translate.checks.registry import CHECKS

DOCS = Path(__file__).parents[1] / "docs"
_PART = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_KINDS = {"seq2seq": "Encoder-decoders", "decoder": "Decoder-only", "encoder": "Encoders"}


def commands() -> Iterator[str]:
    """An option that an earlier command has described is only named."""
    described = set[str]()
    for name, parser in make_parser().commands.items():
        yield f"## `{name}`\n\n{parser.description}\n\n```sh\n{parser.example}\n```\n"
        repeated = []
        for title, actions in parser.groups().items():
            new = []
            for action in (each for each in actions if each.dest != "help"):
                if (line := _option(action)) in described:
                    repeated.append(f"`{action.option_strings[-1]}`")
                else:
                    new.append(line)
            described.update(new)
            if new and title not in ("positional arguments", "options"):
                yield f"\n{title.capitalize()}:\n"
            yield from new
        yield f"\nAs above: {', '.join(repeated)}.\n" if repeated else ""


def _option(action: argparse.Action) -> str:
    choices = action.choices and "|".join(action.choices)
    value = action.metavar or choices or action.dest.upper()
    usage = " ".join([*action.option_strings[-1:], *[str(value)] * (action.nargs != 0)])
    values = vars(action) | {"choices": ", ".join(action.choices or ())}
    meaning = re.sub(r"[\[*]", r"\\\g<0>", str(action.help) % values)
    return f"- `{usage}`: {meaning}"


def exit_codes() -> Iterator[str]:
    return (f"- **{each.value}**: {each.meaning}" for each in ExitCode)


def keywords() -> Iterator[str]:
    for each in Option:
        is_plain = each.keyword.partition("=")[0] == each.flag[2:].replace("-", "_")
        if not is_plain and " " not in each.keyword:
            yield f"- `{each.flag}`: `{each.keyword}`"


def flags() -> Iterator[str]:
    yield "| Reason | The result |\n|---|---|"
    for id, check in CHECKS.items():
        stress = "**" * check.is_broken
        yield f"| {stress}`{id}`{stress} | {check.description} |"


def formats() -> Iterator[str]:
    yield "| Made of | Formats |\n|---|---|"
    for unit, own in groupby(FORMATS.items(), lambda each: each[1].unit):
        named = (f"`{name}` ({' '.join(each.suffixes or ['.json'])})" for name, each in own)
        yield f"| {unit.capitalize()}s | {', '.join(named)} |"


def families() -> Iterator[str]:
    for kind, title in _KINDS.items():
        yield f"- **{title}:** {', '.join(each.title for each in FAMILIES if each.kind == kind)}"


PARTS = {each.__name__: each for each in (commands, exit_codes, keywords, flags, formats, families)}


def regenerated(page: str) -> str:
    def written(part: re.Match[str]) -> str:
        lines = "\n".join(PARTS[part[2]]()).strip()
        lines = lines.replace("\n\n\n", "\n\n")
        return f"{part[1]}\n{lines}\n\n{part[3]}"

    return _PART.sub(written, page)


if __name__ == "__main__":
    for file in DOCS.rglob("*.md"):
        file.write_text(regenerated(file.read_text("utf-8")), "utf-8")

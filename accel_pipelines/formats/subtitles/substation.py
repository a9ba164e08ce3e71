"""The cues of an ASS or SSA file: each `Dialogue` line, parted at its line breaks."""

import re
from collections.abc import Iterator, Sequence

from accel_pipelines.common.splicing import spliced
from accel_pipelines.formats.base.lines import Line, Lines
from accel_pipelines.formats.subtitles.cues import CueBlock, times_in
from accel_pipelines.languages.scripts import LETTER
from accel_pipelines.translate.units import ByPerson

_USUAL_FIELDS = "layer, start, end, style, name, marginl, marginr, marginv, effect, text"
_BREAK = re.compile(r"(\\[Nn])(?![^{}]*\})")
_OVERRIDES = re.compile(r"\{[^{}]*\}")
_SCALE = re.compile(r"\\p *0*(\d)")  # Any but 0 starts a drawing, and 0 ends it.
# A drawing and its two tags travel as one tag, with noncharacters for what would part it.
_FOLDS = dict(zip("\ufdd0\ufdd1\ufdd2", "{} ", strict=True))
_FOLDED = str.maketrans({sign: fold for fold, sign in _FOLDS.items()})
_UNSPOKEN = re.compile(rf"{_OVERRIDES.pattern}|\\[Nnh]")
_SYNTAX = re.compile(r"\{[^{}]*\}|[{}]|\\(?=[Nnh])")
# The format has no escapes, so these get their likenesses.
_AS_TEXT = str.maketrans("{}\\", "\uff5b\uff5d\uff3c")
_HARD_SPACE = "\N{NO-BREAK SPACE}"


def blocks(lines: Lines, skips_drawings: bool = False) -> Iterator[CueBlock]:
    section, fields = None, _USUAL_FIELDS.split(", ")
    for line in lines:
        kind, _, rest = line.text.strip().lower().partition(":")
        if kind.startswith("[") and kind.endswith("]"):
            section = kind
        elif kind and section is None and not kind.startswith(";"):
            raise ValueError(f"{lines.name} is not ASS or SSA, which start with [Script Info].")
        elif (section, kind) == ("[events]", "format"):
            fields = [each.strip() for each in rest.split(",")]
        is_skipped = skips_drawings and _with_drawings_folded(line.text)[0] != line.text
        if (section, kind) == ("[events]", "dialogue") and not is_skipped:
            yield _cue(line, fields, lines.problem_in(line.text))
        else:
            yield CueBlock([line], [], [], problem=lines.problem_in(line.text))


def _cue(line: Line, fields: Sequence[str], problem: str | None) -> CueBlock:
    values = dict(
        zip(fields, line.text.partition(":")[2].split(",", len(fields) - 1), strict=False)
    )
    times = times_in(f"{values.get('start')} --> {values.get('end')}")
    if problem or times is None or fields[-1] != "text" or "text" not in values:
        return CueBlock(
            [line], [], [], problem=problem or "is a Dialogue without its times and text"
        )
    head = Line(line.number, line.text[: len(line.text) - len(values["text"])], "")
    folded, last_drawing = _with_drawings_folded(values["text"])
    if folded != values["text"] and not LETTER.search(_UNSPOKEN.sub("", folded)):
        return CueBlock([line], [], [])
    parts = [*_BREAK.split(folded.replace("\\h", _HARD_SPACE)), last_drawing + line.ending]
    text = [Line(line.number, *each) for each in zip(parts[::2], parts[1::2], strict=True)]
    speaker = repr([values.get(name) for name in ("layer", "style", "name")])
    if folded != values["text"]:  # Its drawing must not move to another cue.
        speaker += str(line.number)
    spellings = _FOLDS | ({_HARD_SPACE: "\\h"} if "\\h" in values["text"] else {})
    return CueBlock([head], text, [], times, None, "\\N", speaker, spellings)


def _with_drawings_folded(text: str) -> tuple[str, str]:
    """With the drawing that lasts to the line's end, if there is one."""
    splices, start = [], None
    for tags in _OVERRIDES.finditer(text):
        if not (scales := _SCALE.findall(tags[0])):
            continue
        if start is None and scales[-1] != "0":
            start = tags.start()
        elif start is not None and scales[-1] == "0":
            drawing = text[start : tags.end()]
            if not drawing.startswith("{\\"):  # It would be taken for a comment.
                drawing = "{\\p0}" + drawing
            splices.append((start, tags.end(), "{" + drawing[1:-1].translate(_FOLDED) + "}"))
            start = None
    return spliced(text, splices, 0, start), "" if start is None else text[start:]


def escaped(text: str, sources: Sequence[str]) -> str:
    """Only the override tags that the source had are such, unless a person wrote the text."""
    if isinstance(text, ByPerson):
        return text
    own = {each for source in sources for each in _SYNTAX.findall(source)}
    return _SYNTAX.sub(
        lambda each: each[0] if each[0] in own else each[0].translate(_AS_TEXT), text
    )

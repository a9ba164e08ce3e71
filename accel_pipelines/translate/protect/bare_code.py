"""Finds code that neither a fence nor an indent marks, perhaps with prose around it."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise

import regex

from accel_pipelines.translate.protect.code_blocks import LINE
from accel_pipelines.translate.protect.spans import Role, Span, gaps
from accel_pipelines.translate.protect.statements import (
    Verdict,
    continues_query,
    is_query,
    verdict_on,
    without_texts,
)

_MAY_START_SOME = re.compile(r"\s*[a-z>]")
_MAY_HAVE_SOME = re.compile(r"[\r\n(=;{*_$#:A-Z](?:(?<=[^:A-Z])|(?<=:) [a-z]|(?<=[A-Z]{4}) )")
_LEAD_IN = regex.compile(r"\p{Lu}[^:\"`<{]{0,300}+: ++")  # as in "Fix this: print(x)"
_NEXT_BRANCH = regex.compile(r"[)\]}]|(?:else|elif|except|finally|if|for|while|try|with)\b.*:$")
_LONG_TEXTS = {'"""': '"""', "'''": "'''", "/*": "*/"}
_YAML_KEY = regex.compile(r" *+(?:- )?[a-z_][\w-]*+:(?: |\s*+$)")
_FEWEST_LEVELS = 3
_QUERY_VERBS = "select", "insert", "update", "delete", "create", "alter", "drop", "with"
_LONGEST_QUERY = 60  # in lines
_CALL = regex.compile(
    r"(?<![\w.])(?:[A-Za-z_]\w*+\.)*+[A-Za-z_]\w*+(?P<arguments>\((?:[^()\n]|\([^()\n]*+\))*+\))"
)
_OF_A_CALL = regex.compile(r"[^(]*?(?:\w\w\.\w|_|\b[a-z]{2,}+[A-Z])|\w++\([)\"']")


def with_bare_code(blocks: Sequence[Span], text: str) -> list[Span]:
    """An indented block may be the body of more code, and a fenced one is whole."""
    if not blocks and not _may_have_some(text):
        return []
    fenced = [block for block in blocks if "```" in block.output or "~~~" in block.output]
    found = [span for gap in gaps(fenced, 0, len(text)) for span in _bare_code(text, *gap)]
    ranges: list[list[int]] = []
    for start, end in sorted(span[:2] for span in (*blocks, *found)):
        if ranges and start < ranges[-1][1]:
            ranges[-1][1] = max(ranges[-1][1], end)
        else:
            ranges.append([start, end])
    return [Span(start, end, Role.BREAK, text[start:end]) for start, end in ranges]


def _may_have_some(text: str) -> bool:
    return bool(_MAY_START_SOME.match(text) or _MAY_HAVE_SOME.search(text))


def _bare_code(text: str, start: int, end: int) -> Iterator[Span]:
    """Each run of lines of code, without its last line break."""
    if not _may_have_some(text[start:end]):
        return
    lines = LINE.findall(text, start, end)
    places = list(accumulate(map(len, lines), initial=start))
    for at, line in enumerate(lines):
        if (lead := _LEAD_IN.match(line)) and _is_code(rest := line[lead.end() :]):
            lines[at], places[at] = rest, places[at] + lead.end()
    for first, last in _blocks(lines, _verdicts(lines)):
        stop = places[last] + len(lines[last].rstrip())
        yield Span(places[first], stop, Role.BREAK, text[places[first] : stop])


def calls(text: str, start: int, end: int) -> Iterator[Span]:
    """Within a sentence: `os.getcwd()` or `print("a")`, and not `item(s)` or `weight(kg)`."""
    for call in _CALL.finditer(text, start, end):
        if _OF_A_CALL.match(call[0]) and call["arguments"] != "(s)":
            yield Span(call.start(), call.end(), Role.WORD, call[0])


def _is_code(line: str) -> bool:
    return is_query(line) or verdict_on(line) is Verdict.CODE


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _verdicts(lines: Sequence[str]) -> list[Verdict]:
    """Each line's own, and then what its neighbours show."""
    verdicts = [verdict_on(line) if line.strip() else Verdict.EITHER for line in lines]
    at = 0
    while at < len(lines):
        length = _length_of_query(lines, verdicts, at)
        verdicts[at : at + length] = [Verdict.CODE] * length
        at += length or 1
    filled = [at for at, line in enumerate(lines) if line.strip()]
    for at, below in pairwise(filled):
        ending, is_deeper = (
            without_texts(lines[at])[-1:],
            _indent(lines[below]) > _indent(lines[at]),
        )
        if verdicts[at] is Verdict.LIKELY and ending in (":", "{"):
            if is_deeper and verdicts[below] >= Verdict.LIKELY:
                verdicts[at] = Verdict.CODE
            elif ending == ":" and not is_deeper:  # as in "for example:"
                verdicts[at] = Verdict.EITHER
    _take_in_nests(lines, filled, verdicts)
    _take_in_bodies(lines, filled, verdicts)
    return verdicts


def _length_of_query(lines: Sequence[str], verdicts: Sequence[Verdict], first: int) -> int:
    """In lines, if one starts there."""
    if not lines[first].lstrip().lower().startswith(_QUERY_VERBS):
        return 0
    own = [lines[first]]
    for at, line in enumerate(lines[first + 1 : first + _LONGEST_QUERY], first + 1):
        if not line.strip() or not continues_query(own[-1], line):
            break
        if not _indent(line) and verdicts[at] is Verdict.PROSE and not line.isupper():
            break
        own.append(line)
    return len(own) if is_query("".join(own)) else 0


def _take_in_nests(lines: Sequence[str], filled: Sequence[int], verdicts: list[Verdict]) -> None:
    """Ruby and YAML have no signs, but their lines of keywords or keys lie within each other."""

    def may_be_code(at: int) -> bool:
        return verdicts[at] >= Verdict.LIKELY or bool(_YAML_KEY.match(lines[at]))

    for is_likely, group in groupby(filled, may_be_code):
        run = list(group)
        if is_likely and len({_indent(lines[at]) for at in run}) >= _FEWEST_LEVELS:
            for at in run:
                verdicts[at] = Verdict.CODE


def _take_in_bodies(lines: Sequence[str], filled: Sequence[int], verdicts: list[Verdict]) -> None:
    """What is indented under code that opens a block is code, and so is a docstring."""
    depth: int | None = None  # of the line that opened the body
    closing, opened = "", 0
    for at in filled:
        line = lines[at].strip()
        if closing:
            if closing in line:
                verdicts[opened : at + 1] = (
                    max(each, Verdict.LIKELY) for each in verdicts[opened : at + 1]
                )
                closing = ""
            continue
        if depth is not None and _indent(lines[at]) > depth:
            verdicts[at] = Verdict.CODE
        else:
            if depth is not None and _NEXT_BRANCH.match(line):
                verdicts[at] = Verdict.CODE
            opens = verdicts[at] is Verdict.CODE and without_texts(line)[-1:] in tuple(":{([,\\")
            depth = _indent(lines[at]) if opens else None
        for mark, own_closing in _LONG_TEXTS.items():
            before, found, after = line.partition(mark)
            if found and (not before or before.endswith(("= ", "("))):
                verdicts[at] = max(verdicts[at], Verdict.LIKELY)
                closing, opened = "" if own_closing in after else own_closing, at


def _blocks(lines: Sequence[str], verdicts: Sequence[Verdict]) -> Iterator[tuple[int, int]]:
    """From the first to the last sure line between two of prose, with the likely ones beside."""
    for is_prose, group in groupby(range(len(lines)), lambda at: verdicts[at] is Verdict.PROSE):
        run = list(group)
        if not is_prose and (sure := [at for at in run if verdicts[at] is Verdict.CODE]):
            yield (
                _reach(lines, verdicts, range(sure[0], run[0] - 1, -1)),
                _reach(lines, verdicts, range(sure[-1], run[-1] + 1)),
            )


def _reach(lines: Sequence[str], verdicts: Sequence[Verdict], outward: range) -> int:
    """The last line that still belongs. Beyond an empty line, `# Title` is a heading."""
    reached, is_apart = outward[0], False
    for at in outward[1:]:
        if not (line := lines[at].strip()):
            is_apart = True
        elif verdicts[at] is not Verdict.LIKELY:
            if is_apart or not _indent(lines[at]):
                break
        elif not (is_apart and line.startswith("#")):
            reached, is_apart = at, False
    return reached

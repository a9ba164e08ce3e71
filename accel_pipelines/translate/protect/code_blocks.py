"""Finds fenced and indented code among lines, reading ahead only to the end of a block."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import regex

from accel_pipelines.translate.protect.spans import Role, Span

_LONGEST_BLOCK = 1_000_000  # in characters
_BACKTICKS = "```"
LINE = regex.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
_FENCE = regex.compile(r"[\s>]*+(?:(?:[-*+]|\d{1,3}[.)]) ++)?(`{3,}+(?!.*`)|~{3,}+(?!.*~))(.*)")
_INDENTED = regex.compile(r"(?: {4}| {0,3}\t)\s*+\S")
_CODE = regex.compile(
    r"\w\((?!s\))|\w\[|\w_\w|[\w\])] ?[-+*/:!<>=]?=|\{\s*$|\);|\s--?[a-z]|&&|\|\||::|[-=]>"
    r"|^\s*+(?:\}|[$#] |#[!a-z]|//|/\*|>>> |\./|@\w+\s*$|[a-z].*:\s*$|[a-z][\w.-]*+: \S++\s*$)"
    r"|\b(?:SELECT .{1,200} FROM|INSERT INTO|CREATE TABLE|DELETE FROM)\b"
    r'|^\s*+(?:Traceback \(|File ")'
)
_SENTENCE = regex.compile(r"\s*+\p{Lu}\p{Ll}*+(?: \S++){3,}+(?<=[.!?])\s*+")
_ALSO_IN_PROSE = regex.compile(r"://\S++|\{\w++\}")
_PROSE = regex.compile(
    r"^\W*+(?:\p{Lu}\p{Ll}*+\b|\p{Lo})|^\s*+(?:[-*+•]|\w{1,3}[.)]) |\p{L}[.!?]\W?\s*$"
    r"|^\P{L}*+\p{Lu}\P{Ll}*+$|^\s*+\d++ \p{L}|(?:\b[\p{L}',]++ ){7}"
)


def code_spans(text: str) -> list[Span]:
    """Each run of lines of code, without its last line break."""
    if "\n" not in text and "\r" not in text:
        return []
    lines, spans, start = LINE.findall(text), [], 0
    for is_code, run in groupby(zip(lines, which_are_code(lines), strict=True), lambda x: x[1]):
        block = "".join(line for line, _ in run)
        if is_code and (code := block.rstrip()):
            spans.append(Span(start, start + len(code), Role.BREAK, code))
        start += len(block)
    return spans


def which_are_code(lines: Iterable[str]) -> Iterator[bool]:
    rest, previous = iter(lines), None
    line = next(rest, None)
    while line is not None:
        following = None
        if line[:1].isalpha() and _BACKTICKS not in line:
            yield False
        elif _FENCE.match(line) or line.count(_BACKTICKS) % 2:
            yield from _fenced(line, rest)
            line = ""
        elif _INDENTED.match(line) and (previous or "").rstrip()[-1:] in ("", ":"):
            block, size = [line], 0
            for each in rest:
                size += len(each) + 1
                if _FENCE.match(each) or size > _LONGEST_BLOCK or not _stays_indented(each):
                    following = each
                    break
                block.append(each)
            # Markdown's blocks follow an empty line. Elsewhere, indenting alone says little.
            is_set_off = previous is not None and not previous.strip()
            yield from [_is_code(block, is_set_off)] * len(block)
            line = block[-1]
        else:
            yield False
        previous, line = line, next(rest, None) if following is None else following


def open_fence(earlier: str | None, line: str) -> str | None:
    """The line that opened the fence which is open after this one."""
    if opening := _FENCE.match(earlier or ""):
        return None if _closes(opening[1], line) else earlier
    return line if _FENCE.match(line) else None


def _closes(mark: str, line: str) -> bool:
    closing = _FENCE.match(line)
    return bool(closing and closing[1].startswith(mark) and not closing[2].strip())


def _stays_indented(line: str) -> bool:
    return not line.strip() or bool(_INDENTED.match(line))


def _fenced(first: str, rest: Iterator[str]) -> Iterator[bool]:
    """For the opening line, and those that it takes from `rest`."""
    opening = _FENCE.match(first)
    mark, language = (opening[1], opening[2].strip()) if opening else (_BACKTICKS, "")
    block: list[str] = []
    size, is_closed = 0, False
    for line in rest:
        is_closed = _closes(mark, line)
        # Bare tildes also underline headings, and part a story's scenes.
        if opening and is_closed and (mark[0] == "`" or language):
            yield from [True] * (len(block) + 2)
            return
        # In chats, a fence may share its line with other text.
        if line.count(mark) % 2 and mark == _BACKTICKS:
            is_closed |= not opening or line.rstrip().endswith(mark)
        if is_closed:
            break
        block.append(line)
        if (size := size + len(line) + 1) > _LONGEST_BLOCK:
            break
    # A stray fence must not keep the prose after it from the model.
    yield False
    is_set_off = language.isalnum() or (is_closed and len(mark) == len(_BACKTICKS))
    for _, lines in groupby(block, lambda line: not line.strip()):
        paragraph = list(lines)
        is_indented = bool(_INDENTED.match(paragraph[0]))
        yield from [_is_code(paragraph, is_set_off or is_indented)] * len(paragraph)
        is_set_off &= is_closed
    if is_closed:
        yield False


def _is_code(lines: Sequence[str], is_set_off: bool) -> bool:
    code = prose = 0
    for line in lines:
        if _CODE.search(_ALSO_IN_PROSE.sub("", line)) and not _SENTENCE.fullmatch(line):
            code += 1
        elif _PROSE.search(line):
            prose += 1
    return code >= prose if is_set_off else code > prose

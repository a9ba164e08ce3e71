"""Keeps the results of the formulas that read a text's spelling, as `LEFT(A2,3)="Yel"` does.

Each such part of a formula is computed for a cell's text and for its translation. If the two
differ, or we cannot compute it, that text stays. A formula that only shows or measures a text
follows it, and so does a preview that no such part reads.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from accel_pipelines.formats.base.tree import Node
from accel_pipelines.formats.office.cells import Area, reference_of
from accel_pipelines.formats.office.expressions import (
    COMPARISONS,
    Expression,
    FunctionCall,
    is_known,
    unknowns_in,
    value_of,
    without_previews,
)
from accel_pipelines.formats.office.formulas import comparable, wildcards
from accel_pipelines.formats.office.precedents import Formula, Precedents, Sources, merged
from accel_pipelines.formats.office.wording import Outcome, Rewording, Wording

_READING = re.compile(
    r"(?:FIND|LEFT|MID|REPLACE|RIGHT|SEARCH)B?|(?:UNI)?CODE|TEXT(?:AFTER|BEFORE|SPLIT)"
    r"|REGEX\w*|FILTERXML|(?:DATE|NUMBER|TIME)?VALUE"
)
_WITH_CRITERIA = re.compile(r"(?:AVERAGE|COUNT|MAX|MIN|SUM)IFS?")
_CRITERION = re.compile(r"(<>|[<>]=?|=|)(.*)", re.S)


class _Test(NamedTuple):
    misfits: Callable[..., Iterable[str]]  # is given the wording, the detail and the sources
    detail: object
    sources: tuple[Sources, ...]


def keep_results(wording: Wording, precedents: Precedents, followed: Container[Node]) -> None:
    """Equal tests of the same columns become one, since each may read a whole column."""
    groups: dict[object, list[tuple[_Test, Area]]] = defaultdict(list)
    found = [
        (f, list(_Tests(precedents, f).within(f.expression))) for f in precedents.formulas(followed)
    ]
    read = merged([own for _, tests in found for test in tests for own in test.sources])
    for formula, tests in found:
        is_preview = (whole := without_previews(formula.expression)) != formula.expression
        if is_preview and not any(_meet(formula.cells, area) for own in read for area in own):
            tests[:] = _Tests(precedents, formula).within(whole)
        for test in tests:
            columns = (frozenset(area[::2] for area in own) for s in test.sources for own in s)
            groups[(test.misfits, test.detail, *columns)].append((test, formula.cells))
    for group in groups.values():
        test, (sheet, row, column, *_) = group[0]
        sources = tuple(map(merged, zip(*(each.sources for each, _ in group), strict=True)))
        place = f"the formula of {sheet.name}!{reference_of(row, column)}"
        wording.add_rule(place, partial(_outcome, wording, test._replace(sources=sources)))


def _meet(one: Area, other: Area) -> bool:
    has_rows = one.sheet is other.sheet and one.top <= other.bottom and other.top <= one.bottom
    return has_rows and one.left <= other.right and other.left <= one.right


def _outcome(wording: Wording, test: _Test) -> Outcome:
    return Outcome(None, list(test.misfits(wording, test.detail, *test.sources)))


class _Tests:
    def __init__(self, precedents: Precedents, formula: Formula) -> None:
        self._sources = partial(precedents.sources, formula=formula)
        self._cut_by, self._cut_from = (
            partial(precedents.cut_by, formula=formula),
            precedents.cut_from,
        )

    def within(self, expression: Expression) -> Iterator[_Test]:
        if not isinstance(expression, FunctionCall):
            return
        inner = expression.arguments
        match expression:
            case _ if _only_measures(expression):
                pass
            case _ if is_known(expression) and len(unknowns := unknowns_in(expression)) == 1:
                inner, calls = tuple(unknowns), list(_known_calls(expression))
                if any(_reads(call) or call.name in (*COMPARISONS, "EXACT") for call in calls):
                    yield _Test(_computed, expression, (self._sources(inner[0]),))
            case _ if _reads(expression):
                yield from (_Test(_any, None, (self._sources(each),)) for each in inner)
            case _:
                yield from self._comparisons(expression)
        for each in inner:
            yield from self.within(each)

    def _comparisons(self, call: FunctionCall) -> Iterator[_Test]:
        match call:
            case FunctionCall("=" | "<>" | "EXACT", (one, other)):
                yield from self._sought(one, self._sources(other), True)
                yield from self._sought(other, self._sources(one), True)
            case FunctionCall("<" | "<=" | ">" | ">=", (one, other)) | FunctionCall(
                "LOOKUP", (one, other, *_)
            ):
                yield from self._sought(one, self._sources(other), False)
            case FunctionCall("XLOOKUP" | "XMATCH", (key, keys, *_)):
                yield from self._sought(key, self._sources(keys), True)
            case FunctionCall("MATCH", (key, keys, *mode)):
                yield from self._sought(key, self._sources(keys), mode == [0])
            case FunctionCall("VLOOKUP" | "HLOOKUP" as name, (key, table, _, *mode)):
                first = self._sources(FunctionCall(name, (key, table, 1.0)))
                yield from self._sought(key, first, mode == [0])
            case FunctionCall("SWITCH", (key, *cases)):
                for case in cases[:-1:2]:
                    yield from self._sought(case, self._sources(key), True)
            case FunctionCall(name, arguments) if _WITH_CRITERIA.fullmatch(name):
                own = arguments[name.endswith("S") and name != "COUNTIFS" :]
                for cells, criterion in zip(own[::2], own[1::2], strict=False):
                    yield from self._sought(criterion, self._sources(cells), True)

    def _sought(self, key: Expression, among: Sources, is_exact: bool) -> Iterator[_Test]:
        """An inexact search goes by the texts' order, unless it seeks the last, as by "zzz"."""
        match key:
            case FunctionCall("{", keys):
                yield from (test for each in keys for test in self._sought(each, among, is_exact))
            case FunctionCall("&", ("=" | "<>", own)):
                yield from self._sought(own, among, is_exact)
            case FunctionCall() if is_exact and not unknowns_in(key):
                yield from self._sought(value_of(key, "") or 0.0, among, is_exact)
            case str():
                yield from [_Test(_matched, key, (among,))] if is_exact else ()
            case _ if any(among):
                if any(sources := self._sources(key)):
                    yield _Test(_paired, is_exact, (sources, among))
                cut = merged([*self._cut_by(key), self._cut_from(sources)])
                for pair in (cut, among), (self._cut_from(among), sources):
                    yield from [_Test(_pieces, None, pair)] if all(map(any, pair)) else ()


def _reads(call: FunctionCall) -> bool:
    """To replace a space or a sign works in any language."""
    match call:
        case FunctionCall("SUBSTITUTE", (_, str(old), *_)):
            return any(map(str.isalpha, old))
    return call.name == "SUBSTITUTE" or bool(_READING.fullmatch(call.name))


def _only_measures(call: FunctionCall) -> bool:
    """A count of characters, or a check of their limit, is there to tell of the text in place."""
    calls = list(_known_calls(call))
    return any(each.name == "LEN" for each in calls) and not any(map(_reads, calls))


def _known_calls(expression: Expression) -> Iterator[FunctionCall]:
    if isinstance(expression, FunctionCall) and is_known(expression):
        yield expression
        yield from (call for each in expression.arguments for call in _known_calls(each))


def _texts(wording: Wording, areas: Sequence[Area]) -> list[Rewording]:
    """A formula's result is left to the cells that it comes from."""
    return [change for change in wording.changes(areas) if change.new]


def _changed(wording: Wording, areas: Sequence[Area]) -> list[Rewording]:
    return [change for change in _texts(wording, areas) if change.new != change.source]


def _any(wording: Wording, _: None, *sources: Sources) -> list[str]:
    return [c.source for own in sources for c in _changed(wording, own.whole + own.parts)]


def _unlike(
    wording: Wording, result: Callable[[str], object], sources: Sources, literals: str | None
) -> Iterator[str]:
    """A text that is put together with others matters if the `literals` have it, or with None."""
    whole, parts = (_changed(wording, areas) for areas in sources)
    yield from (c.source for c in whole if result(c.source) != result(c.new))
    yield from (c.source for c in parts if literals is None or comparable(c.source) in literals)


def _computed(wording: Wording, expression: FunctionCall, sources: Sources) -> Iterator[str]:
    def result(text: str) -> object:
        """What gives the whole text with room to spare, as `LEFT(A2,100)` may, only shows it."""
        longer = text + "." * 10
        is_whole = comparable(str(value_of(expression, longer))) == comparable(longer)
        return [] if is_whole else value_of(expression, text)

    calls = list(_known_calls(expression))
    literals = " ".join(each for c in calls for each in c.arguments if isinstance(each, str))
    return _unlike(
        wording, result, sources, None if any(map(_reads, calls)) else literals.casefold()
    )


def _matched(wording: Wording, criterion: str, sources: Sources) -> Iterator[str]:
    sign, text = _CRITERION.findall(criterion)[0]
    has_words = any(map(str.isalpha, text))

    def result(own: str) -> object:
        if sign in ("", "=", "<>"):
            return bool(wildcards(text).match(own))
        return has_words and COMPARISONS[sign](comparable(own), comparable(text))

    is_pattern = has_words and ("*" in text or "?" in text)
    return _unlike(wording, result, sources, None if is_pattern else text.casefold())


def _pieces(wording: Wording, _: None, cut: Sources, among: Sources) -> Iterator[str]:
    """A piece of a text keeps its spelling, so a text that it may meet must too."""
    texts = {comparable(each.source) for each in _texts(wording, cut.whole + cut.parts)}
    joined = "\0".join(texts)
    for change in _changed(wording, among.whole):
        if (own := comparable(change.source)) not in texts and own in joined:
            yield change.source


def _paired(wording: Wording, is_exact: bool, keys: Sources, among: Sources) -> Iterator[str]:
    """Equal texts must stay equal, and others apart."""
    ones, others = (_texts(wording, own.whole + own.parts) for own in (keys, among))
    if not ones or not others:
        return
    has_pattern = any("*" in each.source for each in ones)
    if not is_exact or has_pattern or bool(keys.parts) != bool(among.parts):
        yield from _any(wording, None, keys, among)
        return
    for side in 0, 1:  # by their sources, and by their translations
        groups: dict[str, tuple[list[Rewording], list[Rewording]]] = defaultdict(lambda: ([], []))
        for at, changes in enumerate((ones, others)):
            for change in changes:
                groups[comparable(str(change[side]))][at].append(change)
        for own in (left + right for left, right in groups.values() if left and right):
            if len({comparable(str(change[1 - side])) for change in own}) > 1:
                yield from (change.source for change in own if change.new != change.source)

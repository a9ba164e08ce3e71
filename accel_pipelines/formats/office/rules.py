"""Filters, drop-down lists and conditional formats, which follow the texts of their cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from accel_pipelines.common.splicing import spliced
from accel_pipelines.formats.base.inline import Text, has_words
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node, escaped, set_attribute, with_attribute
from accel_pipelines.formats.office.cells import MOST_ROWS, Area, Sheet, from_workbook, in_workbook
from accel_pipelines.formats.office.direction import has_flag
from accel_pipelines.formats.office.formulas import STRING, comparable, quoted, unquoted, wildcards
from accel_pipelines.formats.office.wording import Outcome, Rewording, Wording, by_source, new_texts
from accel_pipelines.translate.protect.tags import Syntax

_LONGEST_STRING = 255  # in a formula
_CELL = r"(?P<cell>\$?[A-Z]{1,3}\$?\d{1,7})"
# What may stand before and after a string in a condition, by the way that it is matched.
_CONDITIONS = [
    (re.compile(rf"{before} *\Z"), re.compile(rf" *{after}"), shape)
    for before, after, shape in (
        (rf"(?:\A|[(,]) *{_CELL} *(?:=|<>)", r"(?:\Z|[),])", ""),
        (r"(?:\A|[(,])", rf"(?:=|<>) *{_CELL} *(?:\Z|[),])", ""),
        (r"\bSEARCH\(", rf", *{_CELL} *\)", "*{}*"),
    )
]
_TEXT_RULES = {
    "containsText": "*{}*", "notContainsText": "*{}*", "beginsWith": "{}*", "endsWith": "*{}",
}  # fmt: skip
_LENGTH = re.compile(r"\A((?:LEFT|RIGHT)\([$\w]+,)\d+(?=\))")
_NEAR = 40  # characters around a string


class _Criterion(NamedTuple):
    text: str
    shape: str  # the pattern that it becomes, or nothing if it has no wildcards
    areas: Sequence[Area]

    def matches(self, text: str) -> bool:
        if not self.shape:
            return comparable(text) == comparable(self.text)
        return bool(wildcards(self.shape.format(comparable(self.text))).match(comparable(text)))


def _reworded(wording: Wording, old: _Criterion) -> Outcome:
    """A text with which it matches the same cells."""
    changes, core = wording.changes(old.areas), old.text.strip("*") if old.shape else old.text
    verdicts = [old.matches(change.source) for change in changes]

    def misfits(text: str) -> list[str]:
        new = old._replace(text=text)
        own = zip(changes, verdicts, strict=True)
        return [c.source for c, was in own if was != (bool(c.new) and new.matches(c.new))]

    equal = (change for change in changes if comparable(change.source) == comparable(core))
    for new in [*new_texts(equal), *wording.translations(core)] if core else ():
        text = old.text.replace(core, re.sub("[*?~]", r"~\g<0>", new) if old.shape else new)
        is_new = comparable(new) != comparable(core) and 0 < len(new) <= _LONGEST_STRING
        if is_new and not misfits(text):
            return Outcome(text)
    return Outcome(None, misfits(old.text))


def follow_filters(wording: Wording, sheet: Sheet, document: SourceDocument, root: Node) -> None:
    """Those of a sheet, of its views or of a table."""
    for own in root.walk("autoFilter", "nsvFilter"):
        for area in sheet.areas(reference := own.attributes.get("ref", "")):
            for column in own.walk("filterColumn", "filter"):
                if (offset := column.attributes.get("colId", "")).isdecimal():
                    at = area.left + int(offset)
                    cells = [area._replace(top=area.top + 1, left=at, right=at)]
                    for node in [*column.named("filters"), *column.named("customFilters")]:
                        follow = _values if node.name == "filters" else _custom_filters
                        place = f"the filter of {sheet.name}!{reference}"
                        new = wording.add_rule(
                            place, partial(follow, wording, cells, document, node)
                        )
                        document.replace(node.start, node.end, new)


def _filter(prefix: str, value: str) -> str:
    return with_attribute(f"<{prefix}filter/>", "val", in_workbook(value))


def _values(
    wording: Wording, areas: Sequence[Area], document: SourceDocument, node: Node
) -> Outcome:
    changes, filters = by_source(wording.changes(areas)), node.named("filter")
    old = [from_workbook(each.attributes.get("val", "")) for each in filters]
    chosen = set(map(comparable, old))
    shown = [change for key in chosen for change in changes.get(key, ())]
    new = [
        text
        for value in old
        for text in new_texts(changes.get(comparable(value), ())) or wording.translations(value)
        or [value]
    ]  # fmt: skip
    new_keys = set(map(comparable, filter(None, new)))
    hidden = (change for key, own in changes.items() if key not in chosen for change in own)
    misfits = [change.source for change in hidden if comparable(change.new) in new_keys]
    misfits += [change.source for change in shown if not change.new]
    if new_keys == chosen or not new_keys:
        return Outcome(None, misfits)
    values = "".join(_filter(filters[0].prefix, text) for text in dict.fromkeys(new) if text)
    splice = filters[0].start, filters[-1].end, values
    return Outcome(spliced(document.source, [splice], node.start, node.end), misfits)


def _custom_filters(
    wording: Wording, areas: Sequence[Area], document: SourceDocument, node: Node
) -> Outcome:
    """One that cannot be put in other words becomes the list of the values that it showed."""
    own = {each: _Criterion(each.attributes.get("val", ""), "{}", areas) for each in node.elements}
    if not any(sign.isalpha() for criterion in own.values() for sign in criterion.text):
        return Outcome(None)
    splices, misfits, changes = [], list[str](), wording.changes(areas)
    for each, criterion in own.items():
        if each.attributes.get("operator", "equal") in ("equal", "notEqual"):
            text, unfit = _reworded(wording, criterion)
        else:
            passes = partial(_passes, each, criterion)
            text, unfit = None, [c.source for c in changes if passes(c.source) != passes(c.new)]
        tag = document.source[each.start : each.end]
        splices.append((each.start, each.end, with_attribute(tag, "val", text) if text else tag))
        misfits += unfit
    if misfits and wording.has_only_text(areas):
        combined = all if has_flag(node, "and") else any
        if listed := _as_list(
            node, changes, lambda t: combined(_passes(*e, t) for e in own.items())
        ):
            return Outcome(listed)
    return Outcome(spliced(document.source, splices, node.start, node.end), misfits)


def _passes(node: Node, criterion: _Criterion, text: str) -> bool:
    operator = node.attributes.get("operator", "equal")
    if operator in ("equal", "notEqual"):
        return criterion.matches(text) == (operator == "equal")
    one, other = comparable(text), comparable(criterion.text)
    if one == other or not one:
        return bool(one) and operator.endswith("OrEqual")
    return (one > other) == operator.startswith("greater")


def _as_list(node: Node, changes: Sequence[Rewording], shows: Callable[[str], bool]) -> str | None:
    shown = new_texts(change for change in changes if shows(change.source))
    hidden = {comparable(change.new) for change in changes if not shows(change.source)}
    if not shown or any(
        not 0 < len(t) <= _LONGEST_STRING or comparable(t) in hidden for t in shown
    ):
        return None
    prefix = node.prefix
    tag = with_attribute(f"<{prefix}filters>", "blank", "1" if shows("") else None)
    return tag + "".join(_filter(prefix, text) for text in shown) + f"</{prefix}filters>"


class _DropDown(NamedTuple):
    sheet: Sheet
    reference: str
    formula: Node

    @property
    def choices(self) -> list[str]:
        return list(filter(None, map(str.strip, unquoted(self.formula.text).split(","))))

    def follow(self, wording: Wording) -> list[Text]:
        """Returns a text for each choice."""
        place, texts = f"the list of {self.sheet.name}!{self.reference}", []
        for choice in self.choices:
            existing = choice if choice in wording.sought else None
            texts.append(text := Text([choice], Syntax.STRING, existing=existing))
            text.label = place
        wording.choices += texts
        new = wording.add_rule(place, partial(self._outcome, wording))
        self.sheet.document.replace(self.formula.inner_start, self.formula.inner_end, new)
        return texts

    def _outcome(self, wording: Wording) -> Outcome:
        """A list has no escape for a comma."""
        changes, old = by_source(wording.changes(self.sheet.areas(self.reference))), self.choices
        options = [
            [*filter(None, new_texts(changes.get(comparable(each), ())))]
            or wording.translations(each)[:1]
            for each in old
        ]
        new = [was if "," in own[0] else own[0] for was, own in zip(old, options, strict=True)]
        if len(",".join(new)) > _LONGEST_STRING:
            new = old
        counts = Counter(
            key for key, _ in {*zip(map(comparable, new), map(comparable, old), strict=True)}
        )
        misfits = [
            was
            for was, text, own in zip(old, new, options, strict=True)
            if counts[comparable(text)] > 1 or {*map(comparable, own)} != {comparable(text)}
        ]
        return Outcome(None if new == old else escaped(quoted(",".join(new))), misfits)


def drop_downs(sheet: Sheet) -> Iterator[_DropDown]:
    """Those that spell out their choices. Others take them from cells."""
    for node in (each for own in sheet.root.named("dataValidations") for each in own.elements):
        formula = node.child("formula1")
        is_list = node.attributes.get("type") == "list"
        if is_list and formula and STRING.fullmatch(formula.text) and has_words(formula.text):
            yield _DropDown(sheet, node.attributes.get("sqref", ""), formula)


class _Condition(NamedTuple):
    """Of a conditional format."""

    sheet: Sheet
    reference: str
    rule: Node
    formula: Node
    criteria: Sequence[_Criterion]  # for each string in the formula

    def follow(self, wording: Wording) -> None:
        document, formula = self.sheet.document, self.formula
        place = f"the conditional format of {self.sheet.name}!{self.reference}"
        new = [wording.add_rule(place, partial(_reworded, wording, own)) for own in self.criteria]

        def write() -> str | None:
            if not any(texts := [each() for each in new]):
                return None
            left = iter(texts)
            text = STRING.sub(
                lambda old: quoted(own) if (own := next(left)) else old[0], formula.text
            )
            return escaped(_LENGTH.sub(rf"\g<1>{len(texts[0] or '')}", text))

        document.replace(formula.inner_start, formula.inner_end, write)
        if "text" in self.rule.attributes:
            set_attribute(document, self.rule, "text", new[0])


def conditions(sheet: Sheet) -> Iterator[_Condition]:
    """Those in which each string is compared with a cell."""
    for own in sheet.root.named("conditionalFormatting"):
        areas = sheet.areas(reference := own.attributes.get("sqref", ""))
        for rule in own.named("cfRule") if areas else ():
            for formula in rule.named("formula"):
                found = [_criterion(rule, each, areas) for each in STRING.finditer(formula.text)]
                if found and len(criteria := [each for each in found if each]) == len(found):
                    yield _Condition(sheet, reference, rule, formula, criteria)


def _criterion(rule: Node, string: re.Match[str], areas: Sequence[Area]) -> _Criterion | None:
    own, text, formula = rule.attributes, unquoted(string[0]), string.string
    if own.get("type") in _TEXT_RULES:
        is_plain = text == own.get("text")
        return _Criterion(text, _TEXT_RULES[own["type"]], areas) if is_plain else None
    if own.get("type") == "cellIs":
        is_plain = string[0] == formula and own.get("operator") in ("equal", "notEqual")
        return _Criterion(text, "", areas) if is_plain else None
    start, end = string.span()
    for before, after, shape in _CONDITIONS:
        one, other = before.search(formula, max(start - _NEAR, 0), start), after.match(formula, end)
        if one and other:
            cell = (one.groupdict() | other.groupdict())["cell"]
            [area] = areas[0].sheet.areas(cell) or areas[:1]
            width = max(each.right for each in areas) - min(each.left for each in areas)
            right = area.left + (0 if cell.startswith("$") else width)
            return _Criterion(text, shape, [area._replace(top=1, bottom=MOST_ROWS, right=right)])
    return None

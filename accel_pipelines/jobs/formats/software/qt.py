"""Qt Linguist's TS. What is empty is filled, and stays unfinished."""

import re
from collections.abc import Sequence

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.locales import (
    is_for_target,
    needed_tag,
    with_underscore,
)
from accel_pipelines.jobs.formats.documents.tree import (
    Node,
    escaped,
    set_attribute,
    start_tag,
    with_attribute,
)
from accel_pipelines.jobs.formats.documents.xml_tree import read_xml
from accel_pipelines.jobs.formats.records import Reading
from accel_pipelines.jobs.formats.software.dialects import QT
from accel_pipelines.jobs.formats.software.plurals import (
    Form,
    gettext_rule,
    numbered_forms,
    rule_in,
)
from accel_pipelines.jobs.formats.software.strings import Count, String

# Qt's own forms. A language that is not named here has English's.
_AS_IN_GETTEXT = "ar be bs cs gd hr is lt pl ro ru sk sl sr uk"
_RULES = {
    "bi bo dz fa fj gn hu id ja jv ko ms my na om su th tr tt vi yo za zh": (1, "0"),
    "br fil fr hy pt-BR ti tl wa": (2, "n > 1"),
    "dv ga gv ik iu mi sa se sm": (3, "n==1 ? 0 : n==2 ? 1 : 2"),
    "lv": (3, "n%10==1 && n%100!=11 ? 0 : n != 0 ? 1 : 2"),
    "mk": (3, "n%10==1 ? 0 : n%10==2 ? 1 : 2"),
    "mt": (4, "n==1 ? 0 : n==0 || n%100>=1 && n%100<=10 ? 1 : n%100>=11 && n%100<=19 ? 2 : 3"),
    "cy": (5, "n==0 ? 0 : n==1 ? 1 : n>=2 && n<=5 ? 2 : n==6 ? 3 : 4"),
}
_OPTIONAL_ENDING = re.compile(r"(?<=[^\W\d])\((e?s)\)")


def parse(data: bytes, name: str, reading: Reading) -> Draft:
    draft, root = read_xml(data, name, reading)
    if root.name != "TS":
        raise ValueError(f"{name} is XML, but not Qt's TS: it starts with <{root.name}>.")
    tag = needed_tag(reading, name)
    for context in root.named("context"):
        title = "".join(each.text for each in context.named("name"))
        for message in context.named("message"):
            _message(draft, title, message, tag)
    has_translations = any(text.existing for text in draft.texts)
    if not is_for_target(root.attributes.get("language"), tag, has_translations, name):
        set_attribute(draft, root, "language", with_underscore(tag))
    return draft


def _forms(tag: str, name: str) -> list[Form]:
    language = tag.partition("-")[0]
    rule = next((own for names, own in _RULES.items() if {tag, language} & {*names.split()}), None)
    if language in _AS_IN_GETTEXT.split():
        rule = rule_in(gettext_rule(language, name))
    return numbered_forms(*(rule or (2, "n != 1")))


def _message(draft: Draft, context: str, message: Node, tag: str) -> None:
    source, old = message.child("source"), message.child("translation")
    kind = old.attributes.get("type") if old else "unfinished"
    if source is None or kind in ("obsolete", "vanished") or any(source.elements):
        return
    is_plural = message.attributes.get("numerus") == "yes"
    forms: Sequence[Form | None] = _forms(tag, draft.name) if is_plural else [None]
    values = (
        [each.text for each in (old.named("numerusform") if is_plural else [old])] if old else []
    )
    strings = []
    for at, value in enumerate(values if any(values) else [""] * len(forms)):
        own, sample = source.text, None
        if form := forms[min(at, len(forms) - 1)]:  # as in "%n file(s)"
            is_singular, sample = form.source("%n" in own or "%Ln" in own)
            own = _OPTIONAL_ENDING.sub("" if is_singular else r"\1", own)
        key = "\n".join(
            [context, source.text, *(n.text for n in message.named("comment")), str(at)]
        )
        shown, count = (
            value if draft.reading.is_output else own,
            Count("%Ln" if "%Ln" in own else "%n", sample),
        )
        strings.append(String(shown, QT, draft, key, count, value or None))
        text = draft.add(strings[-1].text, message.start)
        text.label, text.is_approved = context, kind is None

    def write() -> str | None:
        if not (new := [each.text for each in strings if each.text.is_new]):
            return None
        state = None if all(text.is_by_person for text in new) else "unfinished"
        opening = with_attribute(start_tag(draft, old) if old else "<translation>", "type", state)
        opening, indent = with_attribute(opening, "variants", None), draft.indent_at(source.start)
        inner = [escaped(each.filled()) for each in strings]
        if is_plural:
            inner = [*(f"{indent}    <numerusform>{each}</numerusform>" for each in inner), indent]
        return f"{'' if old else indent}{opening}{''.join(inner)}</translation>"

    end = old.end if old else message.elements[-1].end
    draft.replace(old.start if old else end, end, write)

"""reStructuredText's inline markup, with Sphinx's roles, labels and menus."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import regex

from accel_pipelines.formats.base.inline import (
    InlineCode,
    Piece,
    has_words,
    literal,
    merged,
    plain_text,
    split,
)
from accel_pipelines.translate.protect.access_keys import with_access_key
from accel_pipelines.translate.protect.tags import BREAK, PAIR, WORD

_ARROW = re.compile(r"(\s*-->\s*)")
_ACCESS_KEY = re.compile(r"(?<!&)&(?![&\s])")
_SPECIAL = re.compile(r"[\\`]")


@dataclass(frozen=True, eq=False)
class _LabelRole:
    opening: str
    labels: Sequence[str]  # without the signs of their access keys
    keys: Sequence[str]
    arrows: Sequence[str]

    def written(self, labels: Sequence[str]) -> str:
        items = []
        for new, old, key in zip(labels, self.labels, self.keys, strict=True):
            label = " ".join(new.replace("-->", "→").split()) or old
            label = re.sub(r"&(?!\s)", "&&", label)
            items.append(with_access_key(label, key) if key else label)
        body = "".join(map(str.__add__, items, [*self.arrows, ""]))
        return self.opening + _SPECIAL.sub(r"\\\g<0>", body) + "`"


@dataclass(frozen=True)
class _LabelPart:
    """The writer of an item, or of the arrow before it. `_with_whole_labels` joins them."""

    role: _LabelRole
    index: int

    def __call__(self, inner: str) -> str:
        return inner


def _label_pieces(opening: str, body: str, is_menu: bool) -> list[Piece]:
    parts = _ARROW.split(body) if is_menu else [body]
    items, found = parts[::2], [_ACCESS_KEY.search(each) for each in parts[::2]]
    keys = [each.string[each.start() :][:2] if each else "" for each in found]
    labels = [_ACCESS_KEY.sub("", each).replace("&&", "&") for each in items]
    role, pieces = _LabelRole(opening, labels, keys, parts[1::2]), list[Piece]()
    for at, (label, key) in enumerate(zip(labels, keys, strict=True)):
        pieces += [" ", InlineCode(WORD, "-->", _LabelPart(role, at)), " "] if at else []
        pieces.append(InlineCode(PAIR, opening + key, _LabelPart(role, at), [label]))
    return pieces


def _with_whole_labels(pieces: Sequence[Piece]) -> list[Piece]:
    """Each role as one code, where its first part stands. The pieces must not nest."""
    found: list[Piece | _LabelRole] = []
    labels: dict[_LabelRole, dict[int, str]] = {}
    last: tuple[_LabelRole, int] | None = None  # the item that words between two parts belong to
    for piece in merged(pieces):
        if isinstance(piece, str) or not isinstance(part := piece.write, _LabelPart):
            found.append(piece)
            last = last if isinstance(piece, str) else None
            continue
        if part.role not in labels:
            found.append(part.role)
        own = labels.setdefault(part.role, {})
        if last and last[0] is part.role and isinstance(between := found[-1], str):
            own[last[1]] += between
            found.pop()
        own[part.index] = own.get(part.index, "") + plain_text(piece.children)
        last = part.role, part.index

    def whole(role: _LabelRole) -> InlineCode:
        text = role.written([labels[role].get(at, "") for at in range(len(role.labels))])
        return InlineCode(WORD, text, lambda _: text)

    return [whole(each) if isinstance(each, _LabelRole) else each for each in found]


# What may touch markup from outside.
_BEFORE = r"""[\s'"<(\[{/:\p{Ps}\p{Pi}\p{Pf}\p{Pd}[\p{Po}--\p{ASCII}]]"""
_AFTER = r"""[\s'">)\]}/:.,;!?\\\p{Pe}\p{Pi}\p{Pf}\p{Pd}[\p{Po}--\p{ASCII}]]"""
_NAME = r"[^\W_]++(?:[-_.:+][^\W_]++){0,9}"
_LONGEST = 1000
_BODY = rf"(?P<body>(?!\s)(?:\\.|[^\\]){{1,{_LONGEST}}}?)(?<!\s)"
_MARKUP = regex.compile(
    rf"\\(?P<escaped>.)|(?P<announcement>::)\Z"
    rf"|(?<=\A|{_BEFORE})(?:``(?!\s).{{1,{_LONGEST}}}?(?<!\s)``"
    rf"|(?P<mark>\*\*){_BODY}\*\*|(?P<mark>\*)(?!\*){_BODY}\*"
    rf"|_`{_BODY}`|(?::(?P<role>{_NAME}):)?`{_BODY}`(?P<link>__?)?(?::{_NAME}:)?"
    rf"|\|(?!\s)[^|]{{1,100}}(?<!\s)\|(?:__?)?|\[(?:\*|#?(?:{_NAME})?)\]_|{_NAME}__?"
    rf")(?=\Z|{_AFTER})",
    regex.V1,
)
_MAY_PRECEDE, _MAY_FOLLOW = (regex.compile(each, regex.V1) for each in (_BEFORE, _AFTER))
_WOULD_BE_MARKUP = regex.compile(
    rf"[\\`]|(?<=\A|{_BEFORE})[*|](?!\s)|(?<=[^\s_])_(?=_?(?!\w))", regex.V1
)
_STARTS_A_BLOCK = re.compile(
    r"(?:\(?(?:\d+|[A-Za-z#]|[ivxIVX]+)[.)]|[-+*•|]|\.\.|__|>>>|:[^:`]+:|[-/]\S+ ) "
)
_TITLED = re.compile(r"(?P<title>.*\S)(?P<target>\s*(?<!\\)<[^<>]+>)")
_PROSE_ROLES = {"dfn", "emphasis", "strong"}
_TITLE_ROLES = {"any", "doc", "download", "numref", "ref", "term"}
_WORDS = regex.compile(r"[\p{L}\p{M}\d'\u2019,-]+(?: [\p{L}\p{M}\d'\u2019,-]+)+")


def rst_pieces(text: str) -> list[Piece]:
    return split([text], _MARKUP.finditer, lambda match: _label(match) or _piece(match))


def _label(match: regex.Match) -> list[Piece]:
    role = "" if match["link"] else match["role"] or ""
    return label_in(f":{role}:`", role, match["body"] or "")


def label_in(opening: str, role: str, body: str) -> list[Piece]:
    """Empty for a role that shows nothing of a program's interface."""
    is_label = role in ("guilabel", "menuselection") and has_words(body)
    return _label_pieces(opening, _unescaped(body), role == "menuselection") if is_label else []


def _piece(match: regex.Match) -> Piece:
    whole, body = match[0], match["body"]
    if match["escaped"]:
        return match["escaped"].strip()
    if match["announcement"]:  # of a literal block
        return literal(BREAK, whole)
    if match["mark"]:
        return literal(PAIR, match["mark"], match["mark"], [_unescaped(body)])
    if match["role"] and not match["link"]:
        return role_code(f":{match['role']}:`", match["role"], body) or literal(WORD, whole)
    if not match["link"] or body.startswith("<"):
        return literal(WORD, whole)
    if titled := _TITLED.fullmatch(body):
        closing = f"{titled['target']}`{match['link']}"
        return literal(PAIR, "`", closing, [_unescaped(titled["title"])])
    if match["link"] == "__":
        return literal(PAIR, "`", "`__", [_unescaped(body)])
    if " " not in body and not body.islower():  # a name
        return literal(WORD, whole)
    return _naming(literal(PAIR, "`", f" <{body}_>`__", [_unescaped(body)]), body, whole)


def role_code(opening: str, role: str, body: str) -> InlineCode | None:
    """None if it shows no prose."""
    name = role.rpartition(":")[2]
    if titled := _TITLED.fullmatch(body):
        is_prose = name in _TITLE_ROLES or _WORDS.fullmatch(titled["title"])
        title = [_unescaped(titled["title"])]
        return literal(PAIR, opening, f"{titled['target']}`", title) if is_prose else None
    if name == "term":
        return _naming(literal(PAIR, opening, f" <{body}>`", [body]), body, f"{opening}{body}`")
    return literal(PAIR, opening, "`", [_unescaped(body)]) if name in _PROSE_ROLES else None


def _naming(code: InlineCode, name: str, short: str) -> InlineCode:
    """A label that was also its target's name now needs both."""
    return replace(code, write=lambda label: short if label == name else code.write(label))


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda escape: escape[1].strip(), text)


def rst_of(pieces: Sequence[Piece]) -> str:
    """Markup that would touch a letter gets an escaped space, which shows as nothing."""
    text, is_after_markup = "", False
    for piece in flattened(pieces):
        if isinstance(piece, str):
            own = _WOULD_BE_MARKUP.sub(r"\\\g<0>", piece)
            own = "\\" * bool(not text and _STARTS_A_BLOCK.match(own)) + own
        elif piece.kind == BREAK:
            text = text if text.endswith(" ") else text.rstrip(".:")
            own = piece.write("")
        else:
            own = piece.write(re.sub(r"[\\*`<]", r"\\\g<0>", plain_text(piece.children)))
        is_markup = isinstance(piece, InlineCode) and piece.kind != BREAK
        touches = is_markup and text and not _MAY_PRECEDE.match(text[-1])
        if touches or (is_after_markup and not _MAY_FOLLOW.match(own)):
            text += "\\ "
        text, is_after_markup = text + own, is_markup
    return text


def flattened(pieces: Sequence[Piece]) -> list[Piece]:
    return _with_whole_labels(list(_flat(pieces)))


def _flat(pieces: Sequence[Piece]) -> Iterator[Piece]:
    """Markup does not nest, and has no space at its edges."""
    for piece in pieces:
        if isinstance(piece, str) or piece.kind != PAIR:
            yield piece
            continue
        words = re.sub(
            "  +", " ", "".join(each for each in piece.children if isinstance(each, str))
        )
        yield " " * words[:1].isspace()
        yield replace(piece, children=[words.strip()]) if words.strip() else ""
        for inner in _flat([each for each in piece.children if isinstance(each, InlineCode)]):
            yield from (" ", inner) if isinstance(inner, InlineCode) else ()
        yield " " * plain_text(piece.children[-1:]).endswith(" ")

"""Sphinx's `guilabel` and `menuselection`, as in `File --> Save &As`. Each item is a label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from accel_pipelines.jobs.formats.documents.inline import Code, Piece, merged, plain_text
from accel_pipelines.jobs.text.access_keys import with_access_key
from accel_pipelines.jobs.text.tags import PAIR, WORD

_ARROW = re.compile(r"(\s*-->\s*)")
_ACCESS_KEY = re.compile(r"(?<!&)&(?![&\s])")
_SPECIAL = re.compile(r"[\\`]")


@dataclass(frozen=True, eq=False)
class _Role:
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
class _Part:
    """The writer of an item, or of the arrow before it. `with_whole_labels` joins them."""

    role: _Role
    index: int

    def __call__(self, inner: str) -> str:
        return inner


def label_pieces(opening: str, body: str, is_menu: bool) -> list[Piece]:
    parts = _ARROW.split(body) if is_menu else [body]
    items, found = parts[::2], [_ACCESS_KEY.search(each) for each in parts[::2]]
    keys = [each.string[each.start() :][:2] if each else "" for each in found]
    labels = [_ACCESS_KEY.sub("", each).replace("&&", "&") for each in items]
    role, pieces = _Role(opening, labels, keys, parts[1::2]), list[Piece]()
    for at, (label, key) in enumerate(zip(labels, keys, strict=True)):
        pieces += [" ", Code(WORD, "-->", _Part(role, at)), " "] if at else []
        pieces.append(Code(PAIR, opening + key, _Part(role, at), [label]))
    return pieces


def with_whole_labels(pieces: Sequence[Piece]) -> list[Piece]:
    """Each role as one code, where its first part stands. The pieces must not nest."""
    found: list[Piece | _Role] = []
    labels: dict[_Role, dict[int, str]] = {}
    last: tuple[_Role, int] | None = None  # the item that words between two parts belong to
    for piece in merged(pieces):
        if isinstance(piece, str) or not isinstance(part := piece.write, _Part):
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

    def whole(role: _Role) -> Code:
        text = role.written([labels[role].get(at, "") for at in range(len(role.labels))])
        return Code(WORD, text, lambda _: text)

    return [whole(each) if isinstance(each, _Role) else each for each in found]

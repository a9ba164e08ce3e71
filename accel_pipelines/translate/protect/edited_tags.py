"""The tags of a text that a person edited in an output, where they are numbered in another way.

As an output is read back, each tag has a digest of its markup, and then that markup itself if it
would work anywhere in the document.
"""

import re
from collections.abc import Mapping
from functools import partial

from accel_pipelines.common.digests import digest
from accel_pipelines.translate.protect.tags import COUNT, TAG, tag_of

APPROVED = "\x06"  # before a translation that is not marked for review
_DIGEST, _FIRST_NEW = 8, 1_000_000


def described(identity: str, portable: tuple[str, str] | None = None) -> str:
    markup = "\0".join(portable).encode().hex() if portable else ""
    return digest(identity).hex()[:_DIGEST] + markup


def portable_markup(description: str) -> tuple[str, str]:
    opening, _, closing = bytes.fromhex(description[_DIGEST:]).decode().partition("\0")
    return opening, closing


def fixed_markup(text: str) -> list[str]:
    """That which an edit cannot carry, so a change of it is lost."""
    return sorted(own for tag in TAG.finditer(text) if len(own := tag["markup"] or "") == _DIGEST)


def with_source_tags(edit: str, codes: Mapping[str, str]) -> tuple[str, str]:
    """For the memory, and for this very place, where markup that the person added stays too."""
    edit, free = edit.removeprefix(APPROVED), dict(codes)
    names: dict[str, str] = {}
    tags = [tag for tag in TAG.finditer(edit) if tag["markup"]]
    for is_exact in True, False:  # An editor may have saved the same markup in another way.
        for tag in tags:
            wanted, is_portable = tag["markup"][:_DIGEST], len(tag["markup"]) > _DIGEST
            fitting = (
                name
                for name, own in free.items()
                if name.rstrip("0123456789") == tag["kind"]
                and (own == wanted if is_exact else not is_portable)
            )
            if tag["name"] not in names and (name := next(fitting, None)):
                names[tag["name"]] = name
                del free[name]
    added = {tag["name"] for tag in tags if len(tag["markup"]) > _DIGEST} - names.keys()

    def renamed(keeps_added: bool, tag: re.Match[str]) -> str:
        if tag["name"] in names:
            return tag_of(names[tag["name"]], bool(tag["closes"]))
        name = f"{tag['kind']}{_FIRST_NEW + int(tag['number'])}"
        if keeps_added and tag["name"] in added:
            return tag_of(name, bool(tag["closes"]), tag["markup"] or "")
        return (
            portable_markup(tag["markup"])[0]
            if tag["name"] in added and tag["kind"] == COUNT
            else ""
        )

    return TAG.sub(partial(renamed, False), edit), TAG.sub(partial(renamed, True), edit)

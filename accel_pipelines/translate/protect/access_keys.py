"""The sign before the letter that opens a menu, as in `Save &As` and `E_xit`."""

import re

from accel_pipelines.translate.protect.message_syntax import with_message_syntax
from accel_pipelines.translate.protect.spans import marked_spans

_LONGEST_LABEL = 60


def access_key_in(label: str, signs: str) -> int | None:
    """Its sign's place. `R&D` and `file_name` have none."""
    for sign in signs if len(label) <= _LONGEST_LABEL else "":
        found = re.search(rf"(\S*?)(?<!{sign}){sign}(?=([^\W_]))(?!\w+;)", label)
        if found and label.replace("&&", "").count(sign) == 1:
            is_within = found[1].isalpha() and (sign == "&" or found[1].istitle())
            if not found[1] or (is_within and found[2].islower()) or found[1].endswith("("):
                return found.end(1)
    return None


def with_access_key(label: str, key: str, placeholder: re.Pattern[str] | None = None) -> str:
    """At the same letter, or else at the first. `key` is the sign and the letter."""
    spans = [span[:2] for span in with_message_syntax(marked_spans(label), label)]
    spans += [each.span() for each in placeholder.finditer(label)] if placeholder else []
    taken = {at for span in spans for at in range(*span)}
    free = [at for at, each in enumerate(label) if each.isalnum() and at not in taken]
    choices = [
        *(at for at in free if label[at] == key[1]),
        *(at for at in free if label[at].lower() == key[1].lower()),
        *(at for at in free[:1] if label[at].lower() != label[at].upper()),
    ]
    if not choices:
        return f"{label}({key.upper()})"  # as is usual in scripts without capitals
    return label[: choices[0]] + key[0] + label[choices[0] :]

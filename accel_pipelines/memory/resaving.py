"""What a spreadsheet or an editor does to a text that nobody touched."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal

# Those that spreadsheets on Windows and macOS take UTF-8 for. ftfy adds the sloppy ones.
_CODE_PAGES = (*(f"sloppy-windows-{number}" for number in range(1250, 1258)), "mac-roman")
_NUMBER = re.compile(r"([-+]?)([0-9]*)(?:([.,])([0-9]*))?([eE][-+]?[0-9]{1,3})?(%?)")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?")
_DATE = re.compile(r"[0-9]{1,4}(?:[-/.: ]{1,2}(?:[0-9]{1,4}|[^\W\d]{3}))+(?: [AP]M)?")
_FORMULA_ERROR = re.compile(r"#(?:NAME\?|VALUE!|WERT!|REF!)|Err:5[0-9]{2}")
_DIGITS_KEPT, _LONGEST_DATE = 15, 25


def repaired(text: str) -> str:
    """Without mojibake, such as `Ã¶` for `ö`."""
    if text.isascii():
        return text
    import ftfy  # It would slow every start.

    return ftfy.fix_encoding(text)


def readings_of(text: str) -> Iterator[str]:
    """All that it may have been, for a caller that can tell. `repaired` is unsure of short ones."""
    yield text
    if not text.isascii():
        yield repaired(text)  # which also brings the sloppy code pages
        for page in _CODE_PAGES:
            with suppress(UnicodeError):
                yield text.encode(page).decode()


def canonical(text: str) -> str:
    """The same before and after a spreadsheet saves it: repaired, and a number at its shortest."""
    if not (number := _number_in(text)):
        return repaired(text)
    value, mark, percent = number
    return f"{value.normalize():f}".replace(".", mark) + percent


def _number_in(text: str) -> tuple[Decimal, str, str] | None:
    """Its value, its decimal mark, and any per cent sign."""
    if not (found := _NUMBER.fullmatch(text.strip())) or not (found[2] or found[4]):
        return None
    sign, whole, mark, fraction, exponent, percent = found.groups("")
    return Decimal(f"{sign}0{whole}.{fraction}0{exponent}"), mark or ".", percent


def is_garbled(old: str, new: str) -> bool:
    """Whether `new` is `old`, read or saved in the wrong encoding."""
    if old.isascii() or old == new:
        return False
    import ftfy.bad_codecs  # noqa: F401

    if len(old) == len(new):  # An encoding that lacks a character writes a question mark.
        return all(a == b or (b in "?\ufffd" and not a.isascii()) for a, b in zip(old, new))  # noqa: B905
    data = old.encode(errors="surrogatepass")
    is_misread = any(new.strip() == data.decode(page).strip() for page in _CODE_PAGES)
    return is_misread or repaired(new) == old


def is_reformatted(old: str, new: str) -> bool:
    """Whether `new` is the number `old`, or its truth value, as a spreadsheet or pandas writes it.

    Neither adds zeros but for pandas' `.0`, and neither changes the decimal mark.
    """
    old, new = old.strip(), new.strip()
    if old.lower() in ("true", "false"):
        return new in (old.upper(), old.title())
    if _THOUSANDS.fullmatch(old) and new == canonical(old.replace(",", "")):
        return True
    if not ((before := _number_in(old)) and (after := _number_in(new))):
        return False
    if new in (canonical(old), f"{canonical(old)}.0"):
        return True
    # A long number is rounded, and shown with an exponent.
    digits = len(after[0].normalize().as_tuple().digits)
    is_cut = "e" in new.lower() or (digits <= _DIGITS_KEPT < len(old) and len(new) >= _DIGITS_KEPT)
    precision = Decimal(10) ** (1 - (digits if "e" in new.lower() else _DIGITS_KEPT))
    return is_cut and abs(after[0] - before[0]) <= abs(before[0]) * precision


def is_redated(old: str, new: str) -> bool:
    """Whether `new` is `old`, taken for a date or a time, or for a formula that fails."""
    if _FORMULA_ERROR.fullmatch(new.strip()):
        return True
    if len(old) > _LONGEST_DATE or not (
        _DATE.fullmatch(new.strip()) and _DATE.fullmatch(old.strip())
    ):
        return False
    before, after = ({int(each) % 100 for each in re.findall("[0-9]+", x)} for x in (old, new))
    return len(before - after) <= any(map(str.isalpha, new))  # A month may get its name.

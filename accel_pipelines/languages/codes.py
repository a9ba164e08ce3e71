"""Matches a plain language code, such as `de`, to a model's own: `de_DE`, `deu_Latn`, `deu`."""

import re
from collections.abc import Collection

# ISO 639-1 codes, each with its ISO 639-3 code and the members that models use in its place.
_TABLE = """
af:afr ak:aka am:amh an:arg ar:ara,arb as:asm ay:aym,ayr az:aze,azj,azb ba:bak be:bel bg:bul
bi:bis bm:bam bn:ben bo:bod br:bre bs:bos ca:cat ce:che co:cos cs:ces cv:chv cy:cym da:dan de:deu
dv:div dz:dzo ee:ewe el:ell en:eng eo:epo es:spa et:est,ekk eu:eus fa:fas,pes ff:ful,fuv fi:fin
fj:fij fo:fao fr:fra fy:fry ga:gle gd:gla gl:glg gn:grn gu:guj gv:glv ha:hau he:heb hi:hin hr:hrv
ht:hat hu:hun hy:hye ia:ina id:ind ig:ibo is:isl it:ita ja:jpn jv:jav ka:kat kg:kon ki:kik kk:kaz
kl:kal km:khm kn:kan ko:kor kr:kau,knc ks:kas ku:kur,kmr,ckb kw:cor ky:kir la:lat lb:ltz lg:lug
li:lim ln:lin lo:lao lt:lit lv:lav,lvs mg:mlg,plt mi:mri mk:mkd ml:mal mn:mon,khk mr:mar
ms:msa,zsm mt:mlt my:mya nb:nob ne:nep,npi nl:nld nn:nno no:nor,nob,nno ny:nya oc:oci om:orm,gaz
or:ori,ory os:oss pa:pan pl:pol ps:pus,pbt pt:por qu:que,quy rm:roh rn:run ro:ron ru:rus rw:kin
sa:san sc:srd sd:snd se:sme sg:sag si:sin sk:slk sl:slv sm:smo sn:sna so:som sq:sqi,als sr:srp
ss:ssw st:sot su:sun sv:swe sw:swa,swh ta:tam te:tel tg:tgk th:tha ti:tir tk:tuk tl:tgl tn:tsn
to:ton tr:tur ts:tso tt:tat tw:twi ty:tah ug:uig uk:ukr ur:urd uz:uzb,uzn ve:ven vi:vie wa:wln
wo:wol xh:xho yi:yid,ydd yo:yor zh:zho,cmn zu:zul
"""
_THREE_LETTERS = {entry[:2]: entry[3:].split(",") for entry in _TABLE.split()}
_TWO_LETTERS = {codes[0]: short for short, codes in _THREE_LETTERS.items()}
_NAMES = """
ar:Arabic cs:Czech da:Danish de:German el:Greek en:English es:Spanish fi:Finnish fr:French hi:Hindi
it:Italian ja:Japanese ko:Korean nl:Dutch pl:Polish pt:Portuguese ro:Romanian ru:Russian sv:Swedish
tr:Turkish uk:Ukrainian zh:Chinese
""".lower().split()


def _normal(code: str) -> str:
    """Also strips the marks of tokens such as `__de__` and `>>deu<<`."""
    return code.strip("_<>").replace("-", "_").lower()


def language_of(code: str) -> str:
    """The code without its region or script."""
    return _normal(code).split("_")[0]


def short_code(code: str) -> str:
    """The language's two letters, if it has them."""
    language = language_of(code)
    return next((short for short, codes in _THREE_LETTERS.items() if language in codes), language)


def stands_for(word: str, short: str | None) -> bool:
    """Whether it is a code of the language, or the English name of a common one."""
    return short_code(word) == short or f"{short}:{word.lower()}" in _NAMES


def names_one_language(code: str) -> bool:
    """False for a group, such as `ROMANCE` or `mul`, and for a rare language not in the table."""
    return bool(re.fullmatch("[a-z]{2}", code)) or code in _TWO_LETTERS


def fitting(code: str, choices: Collection[str]) -> list[str]:
    wanted = _normal(code)
    if exact := [choice for choice in choices if _normal(choice) == wanted]:
        return exact
    short = _TWO_LETTERS.get(wanted, wanted)
    names = {wanted, short, *_THREE_LETTERS.get(short, ())}
    return [choice for choice in choices if language_of(choice) in names]


def resolve_code(code: object, choices: Collection[str], keyword: str) -> str:
    """The model's own code, or an error that lists the choices."""
    fits = fitting(code, choices) if isinstance(code, str) else []
    if len(fits) == 1:
        return fits[0]
    if fits:
        raise ValueError(f"{keyword}={code!r} is ambiguous. Choose from: {', '.join(fits)}.")
    problem = f"needs {keyword}" if code is None else f"has no {keyword}={code!r}"
    raise ValueError(f"This model {problem}. Choose from: {', '.join(sorted(choices))}.")


def is_listed(code: str) -> bool:
    """Whether it is the two letters of a language that models commonly have."""
    return code in _THREE_LETTERS

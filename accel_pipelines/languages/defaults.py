"""The models that a job takes when none is named. All have open licences.

OPUS-MT (Apache 2.0 or CC BY 4.0) has small, quick models for single pairs, and "tc-big" ones where
those are weak or missing. M2M100 (MIT) serves the rest. NLLB is not for commercial use.
"""

from typing import NamedTuple

from accel_pipelines.languages.codes import base_language, short_code, standard_tag

ENGLISH = "en"
_OPUS, _M2M100 = "Helsinki-NLP/opus-mt-", "facebook/m2m100_418M"
_BOTH_WAYS = "af ca cs da de es fr hi id is it mk nl ru sk sq sv uk vi zh"
_BIG_BOTH_WAYS = "ar bg el et fi hu lt lv tr"
_ONE_WAY = """
bn-en ja-en ko-en pl-en th-en en-he tc-big-he-en tc-big-en-pt tc-big-en-ro de-es de-fr de-it de-nl
es-de es-fr es-it fr-de fr-es it-de it-es it-fr nl-fr ru-uk uk-ru
"""
_M2M100_LANGUAGES = """
af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi
hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no nso
oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh
zu
"""


def _opus_models() -> dict[tuple[str, ...], str]:
    names = _ONE_WAY.split()
    for size, languages in ("", _BOTH_WAYS), ("tc-big-", _BIG_BOTH_WAYS):
        for each in languages.split():
            names += [f"{size}{each}-en", f"{size}en-{each}"]
    direct = {tuple(name.split("-")[-2:]): name for name in names}
    groups = {(each, ENGLISH): "ROMANCE-en" for each in ("pt", "ro")}
    return {pair: _OPUS + name for pair, name in (direct | groups).items()}


MODELS = _opus_models()


class Hop(NamedTuple):
    model: str
    source: str
    target: str


def default_hops(source: str, target: str) -> list[Hop]:
    """One model, or two that go through English."""
    if (direct := MODELS.get((base_language(source), base_language(target)))) is not None:
        return [Hop(direct, source, target)]
    hops = [
        Hop(MODELS.get((base_language(one), base_language(other)), _M2M100), one, other)
        for one, other in ((source, ENGLISH), (ENGLISH, target))
        if base_language(one) != base_language(other)
    ]
    for code in source, target:
        if base_language(code) not in _M2M100_LANGUAGES.split():
            known = "" if standard_tag(code) else ", which is no language's code"
            raise ValueError(
                f"No default model has {short_code(code)!r}{known}. Name one with --model, such as "
                "google/madlad400-3b-mt."
            )
    is_direct = all(hop.model == _M2M100 for hop in hops)
    return [Hop(_M2M100, source, target)] if is_direct else hops

"""Lists a model's pairs of languages."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product

from accel_pipelines.languages.codes import plain_codes
from accel_pipelines.translate.prompts.direction import LanguageRequest, Offer
from accel_pipelines.translate.prompts.schemes import Languages


def pairs_among(
    languages: Languages, request: LanguageRequest, sources: Sequence[str], targets: Sequence[str]
) -> list[tuple[str, str]]:
    """Where no `sources` or no `targets` are given, those that the model declares stand in."""

    @cache
    def has(source: str, target: str) -> bool:
        own = replace(request, source=source, target=target, forced_token=None, may_guess=False)
        try:
            languages.direct(own, complete=True)
        except ValueError:
            return False
        return True

    offers, found = languages.offers(request), list[tuple[str, str]]()
    if request.own_prefix:  # That fixes the pair, whatever the model could do.
        offers = [Offer(*([code] if code else [] for code in (request.source, request.target)))]
    for offer in offers:
        own_sources = sources or plain_codes(offer.sources)
        own_targets = targets or plain_codes(offer.targets)
        for source, target in product(own_sources, own_targets):
            # A declared code needs no check, so the first stands for them all.
            probe = source if sources else own_sources[0], target if targets else own_targets[0]
            if source != target and has(*probe):
                found.append((source, target))
    return list(dict.fromkeys(found))

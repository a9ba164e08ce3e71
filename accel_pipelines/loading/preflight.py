"""A preflight check of a translation's languages, before the model's weights are read."""

import warnings
from contextlib import suppress

import transformers

from accel_pipelines.common.tasks import TRANSLATION, Task
from accel_pipelines.languages.schemes import Wanted, languages_of, mark_unchosen_source
from accel_pipelines.loading.manifest import read_export


def preflight_target(model: str, source: str | None, target: str | None) -> str | None:
    """The target language that the pipeline will have. A wrong or missing language is an error."""
    export = read_export(model)
    stored = export.options if export else {}
    source, target = source or stored.get("src_lang"), target or stored.get("tgt_lang")
    try:
        config = transformers.AutoConfig.from_pretrained(model, trust_remote_code=False)
    except (OSError, ValueError):  # An adapter's folder has none. Loading will tell what is wrong.
        return target
    tokenizer = transformers.AutoTokenizer.from_pretrained(model, trust_remote_code=False)
    mark_unchosen_source(tokenizer)
    generation = config
    with suppress(OSError):
        generation = transformers.GenerationConfig.from_pretrained(model)
    wanted = Wanted(
        source,
        target,
        None if target else stored.get("forced_bos_token_id"),
        getattr(generation, "forced_bos_token_id", None),
        getattr(generation, "decoder_start_token_id", None),
        own_prefix=export is not None and export.prefix is not None,
    )
    with warnings.catch_warnings():  # The pipeline gives the same ones.
        warnings.simplefilter("ignore")
        direction = languages_of(Task.parse(TRANSLATION), config, tokenizer).direct(wanted, True)
    return target or direction.pair[1]

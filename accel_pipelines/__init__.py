"""`transformers.pipeline`, with the same answers many times faster."""

import sys
from contextlib import nullcontext
from importlib import import_module
from typing import TYPE_CHECKING

from accel_pipelines.common.imports import making_lasting_objects as _making_lasting_objects
from accel_pipelines.errors import (
    AccelerationWarning,
    BadRowError,
    EndpointError,
    ExportError,
    LengthLimitWarning,
    ResumeError,
    UnsupportedError,
)

# Most need torch and transformers, and the command cannot catch Ctrl-C until this file has run.
_MODULES = ("bettertransformer", "factory", "optimization", "shortlist", "xla")
_MODULES_BY_NAME = {
    "BetterTransformer": "bettertransformer",
    "QuestionAnsweringPipeline": "dropin.pipelines.question_answering",
    "Shortlist": "shortlist",
    "SummarizationPipeline": "dropin.pipelines.text2text",
    "Text2TextGenerationPipeline": "dropin.pipelines.text2text",
    "TranslationPipeline": "dropin.pipelines.translation",
    "adapt": "adaptation.job",
    "build_shortlist": "shortlist",
    "evaluate": "evaluation.comparison",
    "export_memory": "memory.exchange.transfer",
    "import_memory": "memory.exchange.transfer",
    "list_memory": "memory.exchange.listing",
    "optimize": "optimization",
    "pipeline": "factory",
    "register_tasks": "dropin.pipelines.registry",
    "remove_from_memory": "memory.exchange.listing",
    "search_memory": "memory.exchange.listing",
    "transcribe_file": "speech.job",
    "translate_file": "jobs.files",
    "translate_texts": "jobs.texts",
}
if TYPE_CHECKING:
    from accel_pipelines import xla
    from accel_pipelines.adaptation.job import adapt
    from accel_pipelines.bettertransformer import BetterTransformer
    from accel_pipelines.dropin.pipelines.question_answering import QuestionAnsweringPipeline
    from accel_pipelines.dropin.pipelines.registry import register_tasks
    from accel_pipelines.dropin.pipelines.text2text import (
        SummarizationPipeline,
        Text2TextGenerationPipeline,
    )
    from accel_pipelines.dropin.pipelines.translation import TranslationPipeline
    from accel_pipelines.evaluation.comparison import evaluate
    from accel_pipelines.factory import pipeline
    from accel_pipelines.jobs.files import translate_file
    from accel_pipelines.jobs.texts import translate_texts
    from accel_pipelines.memory.exchange.listing import (
        list_memory,
        remove_from_memory,
        search_memory,
    )
    from accel_pipelines.memory.exchange.transfer import export_memory, import_memory
    from accel_pipelines.optimization import optimize
    from accel_pipelines.shortlist import Shortlist, build_shortlist
    from accel_pipelines.speech.job import transcribe_file
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES and name not in _MODULES_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        path = f"{__name__}.{_MODULES_BY_NAME.get(name, name)}"
        with nullcontext() if path in sys.modules else _making_lasting_objects():
            module = import_module(path)
        return module if name in _MODULES else getattr(module, name)

    def __dir__() -> list[str]:
        return list({*globals(), *_MODULES, *_MODULES_BY_NAME})


__all__ = [
    "AccelerationWarning",
    "BadRowError",
    "BetterTransformer",
    "EndpointError",
    "ExportError",
    "LengthLimitWarning",
    "QuestionAnsweringPipeline",
    "ResumeError",
    "Shortlist",
    "SummarizationPipeline",
    "Text2TextGenerationPipeline",
    "TranslationPipeline",
    "UnsupportedError",
    "adapt",
    "build_shortlist",
    "evaluate",
    "export_memory",
    "import_memory",
    "list_memory",
    "optimize",
    "pipeline",
    "register_tasks",
    "remove_from_memory",
    "search_memory",
    "transcribe_file",
    "translate_file",
    "translate_texts",
    "xla",
]

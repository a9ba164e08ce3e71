"""The pipeline class for each task."""

from typing import Any

from accel_pipelines.common.tasks import (
    QUESTION_ANSWERING,
    SUMMARIZATION,
    TEXT_TO_TEXT,
    TRANSLATION,
)
from accel_pipelines.pipelines import encoders
from accel_pipelines.pipelines.question_answering import QuestionAnsweringPipeline
from accel_pipelines.pipelines.text2text import SummarizationPipeline, Text2TextGenerationPipeline
from accel_pipelines.pipelines.translation import TranslationPipeline

SEQ2SEQ_PIPELINES: dict[str, type[Text2TextGenerationPipeline]] = {
    TRANSLATION: TranslationPipeline,
    SUMMARIZATION: SummarizationPipeline,
    TEXT_TO_TEXT: Text2TextGenerationPipeline,
}
ENCODER_PIPELINES: dict[str, type[Any]] = {
    "text-classification": encoders.TextClassificationPipeline,
    "token-classification": encoders.TokenClassificationPipeline,
    "zero-shot-classification": encoders.ZeroShotClassificationPipeline,
    "fill-mask": encoders.FillMaskPipeline,
    "feature-extraction": encoders.FeatureExtractionPipeline,
    "image-classification": encoders.ImageClassificationPipeline,
    QUESTION_ANSWERING: QuestionAnsweringPipeline,
}
RESTORED_PIPELINES = {**SEQ2SEQ_PIPELINES, QUESTION_ANSWERING: QuestionAnsweringPipeline}

"""The copy of a model that a text worker gets."""

import pickle

from accel_pipelines import TranslationPipeline, pipeline
from accel_pipelines.languages.conversion import conversion_between
from accel_pipelines.providers.opening import model_from


def shipped(model):
    return pickle.loads(pickle.dumps(model.without_weights()))


def test_a_pipeline_with_its_own_steps_has_one(folder_of):
    class Own(TranslationPipeline):
        def preprocess(self, text, **keywords):
            return super().preprocess(text.lower(), **keywords)

    pipe = pipeline("translation_en_to_de", folder_of("t5"), pipeline_class=Own)
    model = model_from(pipe, {}).for_pair(None, None)
    other = shipped(model)
    assert (other.target, other.longest, other.can_score) == ("de", model.longest, False)


def test_a_converted_target_keeps_its_name(folder_of):
    """A termbase's variety is chosen by it."""
    model = model_from(pipeline("translation_en_to_de", folder_of("t5")), {}).for_pair(None, None)
    model.convert_outputs(conversion_between("zh", "zh-TW"), "zh-TW")
    assert shipped(model).target_name == "zh-TW"

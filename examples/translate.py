"""Translate two sentences. The first run downloads t5-small and compiles the kernels."""

from accel_pipelines import pipeline

translate = pipeline("translation_en_to_de", model="google-t5/t5-small")
for result in translate(["Good morning.", "The train leaves at seven."]):
    print(result["translation_text"])
print(translate.acceleration)

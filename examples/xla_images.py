"""Fine-tune an image classifier, on a CPU or a TPU, and serve it.

Arguments: a folder with a folder for each label, a folder for the result, and perhaps a model.
"""

import sys

import tensorflow as tf
import tf_keras
import transformers
from PIL import Image

from accel_pipelines import pipeline, xla

data, output, *named = sys.argv[1:]
name = named[0] if named else "google/vit-base-patch16-224"
strategy = xla.strategy()  # a TPU, if the environment names one

files = sorted(tf.io.gfile.glob(f"{data}/*/*"))  # gs:// works too.
names = sorted({file.split("/")[-2] for file in files})
labels = [names.index(file.split("/")[-2]) for file in files]
processor = transformers.AutoImageProcessor.from_pretrained(name)
batches = xla.from_images(files, labels, processor, 8, strategy)

model = xla.load_model(
    transformers.TFAutoModelForImageClassification,
    name,
    strategy,
    id2label=dict(enumerate(names)),
    ignore_mismatched_sizes=True,
)
xla.compile_model(model, tf_keras.optimizers.Adam(3e-5)).fit(batches, epochs=2)
model.save_pretrained(output)
processor.save_pretrained(output)

classify = pipeline("image-classification", output, accelerator="xla")
print(classify(Image.open(tf.io.gfile.GFile(files[0], "rb"))))

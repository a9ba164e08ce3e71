"""Fine-tune a classifier on texts in memory, on a CPU or a TPU, and serve it.

Arguments: a CSV file with the columns text and label, a folder for the result, and perhaps a model.
"""

import csv
import sys

import tf_keras
import transformers

from accel_pipelines import pipeline, xla

data, output, *named = sys.argv[1:]
name = named[0] if named else "distilbert/distilbert-base-uncased"
strategy = xla.strategy()  # a TPU, if the environment names one

with open(data, encoding="utf-8-sig", newline="") as file:
    rows = list(csv.DictReader(file))
names = sorted({row["label"] for row in rows})
texts, labels = [row["text"] for row in rows], [names.index(row["label"]) for row in rows]
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
arrays = xla.encode_texts(tokenizer, texts, labels, length=64, truncation=True)
batches = xla.from_arrays(arrays, 8, strategy)

model = xla.load_model(
    transformers.TFAutoModelForSequenceClassification,
    name,
    strategy,
    id2label=dict(enumerate(names)),
    ignore_mismatched_sizes=True,
)
xla.compile_model(model, tf_keras.optimizers.Adam(3e-5), jit_compile=True).fit(batches, epochs=2)
model.save_pretrained(output)
tokenizer.save_pretrained(output)

classify = pipeline("text-classification", output, accelerator="xla")
print(classify(texts[:3]))

"""Fine-tune a classifier on a `datasets` dataset, on a CPU or a TPU VM, and serve it.

Arguments: a CSV file with the columns text and label, a folder for the result, and perhaps a model.
"""

import sys

import datasets
import tf_keras
import transformers

from accel_pipelines import pipeline, xla

data, output, *named = sys.argv[1:]
name = named[0] if named else "distilbert/distilbert-base-uncased"
strategy = xla.strategy()  # a TPU, if the environment names one

dataset = datasets.Dataset.from_csv(data)
dataset = dataset.cast_column("label", datasets.Value("string")).class_encode_column("label")
names = dataset.features["label"].names
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
dataset = dataset.map(
    lambda rows: tokenizer(rows["text"], padding="max_length", truncation=True, max_length=64),
    batched=True,
)
columns = [*tokenizer.model_input_names, "label"]
batches = xla.from_dataset(dataset, columns, 8, strategy)

model = xla.load_model(
    transformers.TFAutoModelForSequenceClassification,
    name,
    strategy,
    id2label=dict(enumerate(names)),
    ignore_mismatched_sizes=True,
)
xla.compile_model(model, tf_keras.optimizers.Adam(3e-5)).fit(batches, epochs=2)
model.save_pretrained(output)
tokenizer.save_pretrained(output)

classify = pipeline("text-classification", output, accelerator="xla")
print(classify(dataset[:3]["text"]))

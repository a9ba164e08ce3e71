"""Fine-tune a classifier on a CSV file with the columns text and label, in less memory."""

import argparse
import resource
from contextlib import nullcontext

import datasets
import transformers

from accel_pipelines.vocabulary import get_texts_from_dataset, reduce_train_vocab

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("output", help="a folder for the trained model")
parser.add_argument("--model", default="FacebookAI/xlm-roberta-base")
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--whole", action="store_true", help="do not reduce, for comparison")
arguments = parser.parse_args()

dataset = datasets.Dataset.from_csv(arguments.data).class_encode_column("label")
labels = dict(enumerate(dataset.features["label"].names))
transformers.set_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
model = transformers.AutoModelForSequenceClassification.from_pretrained(
    arguments.model, id2label=labels
)

texts = get_texts_from_dataset(dataset, "text")
with nullcontext() if arguments.whole else reduce_train_vocab(model, tokenizer, texts):
    # Tokenize inside the block, where the tokens have other ids.
    tokenized = dataset.map(
        lambda rows: tokenizer(rows["text"], padding="max_length", truncation=True, max_length=128),
        batched=True,
    )
    settings = transformers.TrainingArguments(
        arguments.output,
        per_device_train_batch_size=8,
        max_steps=arguments.steps,
        save_strategy="no",
        report_to="none",
    )
    metrics = transformers.Trainer(model, settings, train_dataset=tokenized).train().metrics

model.save_pretrained(arguments.output)
tokenizer.save_pretrained(arguments.output)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts in KiB.
step = metrics["train_runtime"] / arguments.steps
print(f"Loss {metrics['train_loss']:.4f}, {step:.2f} s a step, peak memory {peak:.2f} GB")

"""From `pipeline`'s arguments to a checkpoint and a tokenizer."""

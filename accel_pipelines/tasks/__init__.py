"""The pipelines that transformers 5 dropped."""

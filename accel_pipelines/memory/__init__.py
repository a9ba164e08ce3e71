"""The translation memory: what people and models have translated, and what jobs have written."""

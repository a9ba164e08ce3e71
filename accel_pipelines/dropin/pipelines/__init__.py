"""The `Pipeline` classes, with their inputs, options and outputs."""

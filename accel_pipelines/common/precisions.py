"""The precisions, by the names that users give."""

QUANTIZED = ("int8", "int4")  # Only our CPU kernels have these, and torch has no dtype for them.
ON_CPU = ("float32", "bfloat16", *QUANTIZED)
PRECISIONS = (*ON_CPU, "float16")

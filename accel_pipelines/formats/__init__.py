"""Each file format, as records that can be written again with their translations."""

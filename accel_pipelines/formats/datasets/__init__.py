"""What all datasets share: paths into nested rows, and offsets into their texts."""

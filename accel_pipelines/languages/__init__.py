"""Languages' codes, names and scripts, their detection, and their default models."""

"""The signs that a translation is wrong or doubtful."""

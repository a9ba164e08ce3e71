"""Opens the model for a pair of languages: one that the user names, or a default."""

"""Language codes, and how each family of models is told its languages."""

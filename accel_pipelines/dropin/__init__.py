"""The adapter that imitates transformers and optimum."""

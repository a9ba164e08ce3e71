"""The model families, each as a short typed description."""

"""The files in which programs keep their strings."""

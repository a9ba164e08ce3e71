"""One file of data for each family: its layers, and the names of its weights."""

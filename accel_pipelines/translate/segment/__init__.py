"""A text's layout: its lines, its sentences and its spans."""

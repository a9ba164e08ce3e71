"""One text: its protected spans, its sentences, and the checks on their translations."""

"""Speed and quality measurements. Run them from the project root with `python -m`."""

"""`--update`: the record of each output, the edits found in it, and what carries over."""

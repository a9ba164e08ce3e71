"""A job's options, and the files that it will read and write."""

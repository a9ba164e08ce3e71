"""Version differences, imports, batching and the tasks' names."""

"""Further processes that split, protect and check a job's texts, beside its model."""

"""Further processes that split, protect and check a job's texts, beside its model.

The model stays in the job's process, so they suit any model, and its team keeps all its cores.
"""

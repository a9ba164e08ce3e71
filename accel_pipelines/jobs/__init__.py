"""Texts and whole files through a translation pipeline, with nothing lost."""

"""Translations into a memory and out of it: TMX, tables and projects' files."""

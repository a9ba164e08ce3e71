"""Fills a target file that exists already, and leaves the rest of it byte for byte."""

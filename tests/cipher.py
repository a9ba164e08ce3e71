"""A translation that can be predicted and undone."""

import codecs


def enciphered(text):
    return codecs.encode(text, "rot13")

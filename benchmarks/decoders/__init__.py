"""Decoder-only models, against llama.cpp, CTranslate2 and stock `generate`."""

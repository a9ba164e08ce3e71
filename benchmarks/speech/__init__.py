"""Whisper against faster-whisper and the stock pipeline."""

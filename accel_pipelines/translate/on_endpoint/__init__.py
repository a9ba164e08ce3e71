"""A `TranslationModel` on an OpenAI-compatible server."""

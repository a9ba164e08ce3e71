"""The `Translator`, and the `TranslationModel` that it asks."""

"""The `TranslationModel` that tokenizes sentences and has the engine search for them."""

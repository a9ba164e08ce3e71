"""LibreTranslate's API over HTTP."""

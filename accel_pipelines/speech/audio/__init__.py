"""From a recording's sound to windows of speech."""

"""How each kind of model is told its languages: by tokens, a prefix or a prompt."""

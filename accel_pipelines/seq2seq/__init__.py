"""The seq2seq engine: our own encoder, decoder and search, filled from a checkpoint."""

"""The encoder and the cross-encoder, run without torch."""

"""The ranking cascade and its stages."""

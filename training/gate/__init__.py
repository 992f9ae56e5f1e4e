"""Whether a new model may go live."""

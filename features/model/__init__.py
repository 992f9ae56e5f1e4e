"""A trained model: how it is stored, how it scores, and the cascade built around it."""

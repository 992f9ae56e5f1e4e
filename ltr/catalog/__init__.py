"""The user's documents: column roles, typed values and edits."""

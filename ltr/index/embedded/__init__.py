"""The index that lives in the workspace."""

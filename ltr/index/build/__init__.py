"""Making index versions from the catalog and its edits."""

"""The event log, click history, each feature's one definition, and the stored model."""

# A checkout has this folder on its import path too, where it would load as a second copy.
if __name__ != "ltr.features":
    raise ImportError("Import this package as ltr.features.")

"""From events to a judged, tracked model."""

# A checkout has this folder on its import path too, where it would load as a second copy.
if __name__ != "ltr.training":
    raise ImportError("Import this package as ltr.training.")

"""Answering requests, from Python and over HTTP."""

# A checkout has this folder on its import path too, where it would load as a second copy.
if __name__ != "ltr.serving":
    raise ImportError("Import this package as ltr.serving.")

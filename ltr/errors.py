"""Failures that are explained to the user, with no traceback."""


class LtrError(Exception):
    """Something outside the user's input went wrong. Exit status 1."""


class InputError(LtrError):
    """A user's mistake. The message names the file, the place, the cause and the fix. Exit status 2."""


class AmbiguousError(InputError):
    """A value that can be read in two ways. The message names the setting that settles it."""


class RequestError(InputError):
    """A mistake in one field of a search or feedback request."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(f"{field}: {message}")
        self.field = field
        self.message = message


class FeatureError(LtrError):
    """A feature module of the user's own did not load, or one of its features failed."""


class ClusterError(LtrError):
    """The search cluster did not answer, or not in full."""


class DamagedError(LtrError):
    """A stored index, model or event file cannot be used."""


class DamagedIndexError(DamagedError):
    """The live index's files have changed, so nothing can be searched."""

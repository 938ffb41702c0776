"""The exceptions that every interface turns into a message."""


class SpacetimeError(ValueError):
    """Input that cannot be used. The message is one sentence for the user that names the cause."""


class Cancelled(Exception):
    """Raised by a progress callback to stop a run."""

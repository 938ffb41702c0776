"""The exceptions that every interface turns into a message."""


class SpacetimeError(ValueError):
    """Input that cannot be used. The message is one sentence for the user that names the cause.

    Examples
    --------
    >>> try:
    ...     st.oriented_energy(np.zeros((2, 8, 8)))
    ... except st.SpacetimeError as error:
    ...     print(error)
    This needs at least 5 frames, and the clip has 2.
    """


class Cancelled(Exception):
    """Raised by a progress callback to stop a run.

    Examples
    --------
    >>> def stop(stage, share):
    ...     raise st.Cancelled
    >>> try:
    ...     st.oriented_energy(np.zeros((8, 8, 8)), progress=stop)
    ... except st.Cancelled:
    ...     print("stopped")
    stopped
    """

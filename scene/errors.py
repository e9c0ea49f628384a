"""The one exception and the one warning that livemesh raises on purpose, and how errors are put to users."""


class LivemeshError(Exception):
    """A problem that the user can mend. The message is one line and names the cause."""


class LivemeshWarning(UserWarning):
    """The results are made, but may not be what the user meant. The message is one line."""


def describe(error: BaseException) -> str:
    """In one line."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(str(error).splitlines()) or type(error).__name__

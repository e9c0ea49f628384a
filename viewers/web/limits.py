"""How much a server takes on. Past any of these it refuses, and says which."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Limits:
    sessions: int = 4
    """Visitors at once."""
    message_bytes: int = 64 * 1024
    """An offer, or any other text from a visitor."""
    jpeg_bytes: int = 2 * 1024**2
    frame_px: int = 4096 * 2304
    upload_bytes: int = 512 * 1024**2
    recording_s: float = 600.0
    silence_s: float = 15.0
    """A visitor who sends neither a frame nor a message for this long has gone."""
    absence_s: float = 120.0
    """The server goes on recording its own source for this long after the page that asked for it has gone."""

    # The rest hold only where other machines can connect.
    keep_s: float = 24 * 3600.0
    take_bytes: int = 2 * 1024**3
    """One take's footage."""
    kept_bytes: int = 20 * 1024**3
    """All takes together, with their results and downloads."""
    queued_takes: int = 32
    queued_takes_each: int = 8

    @property
    def recording_note(self) -> str:
        return f"The recording stopped here, at the limit of {self.recording_s / 60:.2g} minutes."

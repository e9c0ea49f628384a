"""One thing that a person did, as a row of `events.csv`."""

from dataclasses import asdict, dataclass, replace
from typing import Literal

_DECIMALS = {"deg": 1, "pct": 1, "min": 1, "s": 3, "m": 3}


@dataclass(frozen=True)
class Event:
    """A measure is `None` if it is of another kind of event, or could not be taken."""

    person: int
    kind: Literal["rep", "jump", "step"]
    side: str
    """`left`, `right` or `both`."""
    start_s: float
    """A repetition leaves its starting posture; a jump takes off; a step's toe leaves the floor."""
    peak_s: float
    """A repetition turns back; a jump is highest; a step's heel strikes."""
    end_s: float
    """A repetition is back; a jump lands; a step's toe leaves the floor again."""

    angle: str | None = None
    """The angle that leads a repetition, without its side."""
    peak_deg: float | None = None
    range_deg: float | None = None
    second_angle: str | None = None
    """The angle that moves most at any other joint."""
    second_range_deg: float | None = None

    flight_s: float | None = None
    height_m: float | None = None
    """How far the centre of mass rises after take-off."""

    length_m: float | None = None
    step_s: float | None = None
    """The time since the other heel struck."""
    cadence_per_min: float | None = None
    speed_m_per_s: float | None = None
    swing_s: float | None = None
    stance_s: float | None = None

    def rounded(self) -> "Event":
        numbers = {name: value for name, value in asdict(self).items() if isinstance(value, float)}
        return replace(self, **{name: rounded(name, value) for name, value in numbers.items()})  # type: ignore[arg-type]


def rounded(name: str, value: float) -> float:
    """A measure with the decimals that suit the unit at the end of its name."""
    return round(float(value), _DECIMALS[name.rpartition("_")[2]])

"""What the user should be told of a run that has worked."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from ..scene.results.motion import Motion
from .observation import Sightings
from .settings import Settings
from .sources.files import Source, Video

MAX_NAMED_IDS = 10


def about_source(source: Source, settings: Settings) -> Iterator[str]:
    if not isinstance(source, Video) or settings.capture_fps:
        return
    if source.is_rate_guessed:
        yield f"{source.name} states no rate, so {source.rate_hz:g} frames a second is a guess; give --fps"
    if source.capture_fps:
        yield (
            f"{source.name} is tagged as shot at {source.capture_fps:g} frames a second and plays at "
            f"{source.rate_hz:.4g}, so its results have the true times; --capture-fps overrides that"
        )


def about_ids(settings: Settings, motion: Motion, sightings: Sightings) -> Iterator[str]:
    """The ids that the settings name and nobody has."""
    sized = set(settings.height_m) if isinstance(settings.height_m, Mapping) else set()
    if settings.person is None and not sized:
        return
    present = set(np.unique(motion.rows["track_id"]).tolist())
    if settings.person is not None:
        present |= set(np.unique(sightings.track_id[~sightings.is_poster]).tolist()) - {settings.person}
    others = f"the ids seen are {_listed(present)}" if present else "nobody was seen"
    if settings.person is not None and settings.person not in present:
        yield f"there is no person {settings.person}, so the results are empty; {others}"
    if missing := sized - present:
        yield f"there is no person {_listed(missing)} to give a height to; {others}"


def _listed(ids: Iterable[int]) -> str:
    ordered = sorted(ids)
    return ", ".join(map(str, ordered[:MAX_NAMED_IDS])) + (" and more" if len(ordered) > MAX_NAMED_IDS else "")

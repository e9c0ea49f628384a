"""What can be added to a person's keypoints: hands, face and silhouette. Each is observed and solved in one file."""

from ...engines.models import Models
from ..settings import Settings
from .face import FacePart
from .hands import HandsPart
from .part import Part
from .silhouette import SilhouettePart


def parts_for(settings: Settings, models: Models) -> list[Part]:
    """An engine with image networks of its own sees shape without a silhouette."""
    parts: list[Part] = [] if models.engine.sees_pictures else [SilhouettePart(models)]
    if settings.hands:
        parts.append(HandsPart(models))
    if settings.face:
        parts.append(FacePart(models, settings.smoothing))
    return parts

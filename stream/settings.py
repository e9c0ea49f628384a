"""What a user can choose about a run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike

from ..scene.errors import LivemeshError

MAX_PEOPLE = 200

Heights = float | Mapping[int, float] | None


def check_heights(heights: Heights) -> None:
    for height_m in heights.values() if isinstance(heights, Mapping) else [heights]:
        if height_m is not None and not 0.4 <= height_m <= 2.8:
            raise LivemeshError(f"a height must be in metres, from 0.4 to 2.8, such as 1.82, not {height_m:g}")


@dataclass(frozen=True, kw_only=True)
class Settings:
    fov_deg: float | None = None
    """The upright picture's vertical field of view."""
    intrinsics: str | PathLike[str] | None = None
    """A calibration file: OpenCV's, ROS's, Kalibr's, Pose2Sim's or Caliscope's."""
    height_m: Heights = None
    """The main person's height, or heights by id. It sets their size and distance, and through the floor others'."""
    rotate: int | None = None
    """Turn the picture clockwise first, by 0, 90, 180 or 270 degrees. Without it, a video's turn is guessed."""
    mirror: bool = False
    """Flip the picture left to right first, for footage that a webcam has mirrored."""
    hands: bool = False
    """Track wrists and fingers too."""
    face: bool = False
    """Track expressions and gaze too, and the head more finely."""
    max_people: int = 16
    """With more in view, the most prominent are followed."""
    person: int | None = None
    """Give results for this id only. Everyone is still followed, so the ids are the same as without it."""
    detector: str | None = None
    """An object detector on the Hugging Face hub or in a folder, to search with in place of MediaPipe's."""
    pose_model: str | None = None
    """A ViTPose model on the Hugging Face hub or in a folder, whose keypoints outvote MediaPipe's."""
    smoothing: float = 1.0
    """Twice this halves the frequencies that are let through. 0 turns smoothing and the planting of feet off."""
    capture_fps: float | None = None
    """The rate at which a slow-motion file was shot. Times are then frame numbers over this."""
    causal: bool = False
    """Use no later frame for any result, as a live source must. Results then come at once, but less smooth."""

    def __post_init__(self) -> None:
        check_heights(self.height_m)
        if self.fov_deg is not None and not 2 <= self.fov_deg <= 160:
            raise LivemeshError(f"the field of view must be from 2 to 160 degrees, not {self.fov_deg:g}")
        if self.fov_deg is not None and self.intrinsics is not None:
            raise LivemeshError("give a field of view or a calibration file, not both")
        if self.rotate not in (None, 0, 90, 180, 270):
            raise LivemeshError(f"the turn must be 0, 90, 180 or 270 degrees clockwise, not {self.rotate}")
        if not 0 <= self.smoothing <= 20:
            raise LivemeshError(f"the smoothing must be from 0 to 20, not {self.smoothing:g}")
        if self.capture_fps is not None and not 0.1 <= self.capture_fps <= 10_000:
            raise LivemeshError(f"the capture rate must be from 0.1 to 10000 frames a second, not {self.capture_fps:g}")
        if not 1 <= self.max_people <= MAX_PEOPLE:
            raise LivemeshError(f"the number of people must be from 1 to {MAX_PEOPLE}, not {self.max_people}")

    def wants(self, track_id: int) -> bool:
        return self.person in (None, track_id)

    def for_observing(self, with_lens: bool) -> "Settings":
        """These settings, less all that only the solver reads. Some engines observe `with_lens`."""
        observing = replace(self, height_m=None, person=None, smoothing=1.0)
        return observing if with_lens else replace(observing, fov_deg=None, intrinsics=None)

"""2D keypoints that another program found: from an array, OpenPose's JSON files or a COCO results file."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.skeleton import KEYPOINTS
from .files import MAX_RATE_HZ, MAX_VIDEO_PIXELS, MIN_RATE_HZ, Frame

MAX_FILE_BYTES = 10**9
MIN_SCORE = 0.05
"""A keypoint with a lower score is missing."""
LENGTH_SLACK_FRAMES = 2
"""Decoders disagree a little on where a video ends."""
MAX_SHARE_OUTSIDE = 0.3
MIN_SPAN_PX = 4
"""Keypoints that all lie within so few pixels of the corner are shares of the picture, not pixels."""

_COCO = np.arange(len(KEYPOINTS))
_COCO_AMONG = {
    17: _COCO,
    18: np.array([0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10]),  # OpenPose's COCO
    25: np.array([0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11]),  # OpenPose's BODY_25
    26: _COCO,  # Halpe
    133: _COCO,  # COCO-WholeBody
    136: _COCO,  # Halpe, with face and hands
}
"""Where COCO's keypoints are in each layout, by its number of points."""


@dataclass(frozen=True)
class Keypoints:
    name: str
    people: Mapping[int, Array]
    """By frame number, (people, 17, 3): x, y and a score up to 1. All three are 0 for a missing point."""
    lists_empty_frames: bool
    """Whether there is an entry even for a frame that shows nobody, so that the entries tell the clip's length."""

    @classmethod
    def of(cls, keypoints: ArrayLike) -> "Keypoints":
        """From (frames, people, 17, 3), with NaN or 0 for what is missing."""
        wanted = "keypoints must be numbers of the shape (frames, people, 17, 3)"
        try:
            values = np.array(keypoints, float)
        except (TypeError, ValueError) as error:
            raise LivemeshError(wanted) from error
        if values.shape[2:] != (len(KEYPOINTS), 3) or not len(values):
            raise LivemeshError(f"{wanted}, not {values.shape}")
        return cls("the array", dict(enumerate(_cleaned(values))), lists_empty_frames=True)

    @classmethod
    def read(cls, path: Path) -> "Keypoints":
        """From a folder of OpenPose's files, one such file, or a COCO results file."""
        files = sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]
        if not files:
            raise LivemeshError(f"{path} holds no .json files of keypoints")
        people: dict[int, list[Array]] = defaultdict(list)
        names: dict[int, str] = {}
        is_openpose = True
        for file in files:
            content = _json(file)
            is_openpose = isinstance(content, dict)
            try:
                for name, found in _openpose(content, file) if is_openpose else _coco(content):
                    number = _frame_number(name)
                    if names.setdefault(number, name) != name:
                        raise LivemeshError(f"{path} has two frames numbered {number}: {names[number]} and {name}")
                    people[number] += [_coco_points(values, file) for values in found]
            except (KeyError, TypeError, ValueError, OverflowError) as error:
                raise LivemeshError(
                    f"{file} is neither OpenPose's JSON (people, with pose_keypoints_2d) nor COCO results "
                    "(a list, with image_id and keypoints), or has keypoints that are not numbers"
                ) from error
        by_frame = {n: _cleaned(np.reshape(found, (-1, len(KEYPOINTS), 3))) for n, found in people.items()}
        return cls(str(path), by_frame, is_openpose)

    @property
    def identity(self) -> str:
        digest = hashlib.sha256(repr({n: len(found) for n, found in self.people.items()}).encode())
        for found in self.people.values():
            digest.update(found.tobytes())
        return digest.hexdigest()

    def from_zero(self, frame_count: int | None) -> "Keypoints":
        """The keypoints numbered from 0, if they run from 1 to `frame_count`, or are of its one picture."""
        first = min(self.people, default=0)
        if frame_count == len(self.people) == 1 or (first, max(self.people, default=0)) == (1, frame_count):
            return replace(self, people={n - first: found for n, found in self.people.items()})
        return self

    def check_length(self, frame_count: int) -> None:
        last = max(self.people, default=0)
        excess = last + 1 - frame_count
        if excess > LENGTH_SLACK_FRAMES or (self.lists_empty_frames and -excess > LENGTH_SLACK_FRAMES):
            raise LivemeshError(f"{self.name} ends at frame {last}, but the input at frame {frame_count - 1}")

    def check_within(self, size_px: tuple[int, int]) -> None:
        points = np.concatenate([np.empty((0, 3)), *(found[found[..., 2] > 0] for found in self.people.values())])
        if not len(points):
            return
        pixels = points[:, :2]
        if abs(pixels).max() < MIN_SPAN_PX:
            raise LivemeshError(f"{self.name} has keypoints no larger than {pixels.max():.2g}; they must be in pixels")
        if (outside := ((pixels < 0) | (pixels > size_px)).any(1).mean()) > MAX_SHARE_OUTSIDE:
            raise LivemeshError(
                f"{outside:.0%} of the keypoints in {self.name} lie outside a picture of {size_px[0]} x {size_px[1]}"
            )


class Unseen:
    """The source for keypoints whose video is not at hand: black frames, which take no memory."""

    name = "keypoints"
    damage = ""
    live = False

    def __init__(self, frame_count: int, size_px: tuple[int, int], fps: float) -> None:
        try:
            width, height = map(int, size_px)
            has_rate = MIN_RATE_HZ <= fps <= MAX_RATE_HZ
        except (TypeError, ValueError, OverflowError) as error:
            raise LivemeshError("size_px must be a width and a height, and fps a number") from error
        if min(width, height) < 1 or width * height > MAX_VIDEO_PIXELS:
            raise LivemeshError(f"a picture must have 1 to {MAX_VIDEO_PIXELS:,} pixels, not {width} x {height}")
        if not has_rate:
            raise LivemeshError(f"fps must be from {MIN_RATE_HZ} to {MAX_RATE_HZ}, not {fps}")
        self.frame_count: int | None = frame_count
        self._times_s = np.arange(frame_count) / fps
        self._image = np.broadcast_to(np.uint8(0), (height, width, 3))

    def frames(self) -> Generator[Frame]:
        for number, time_s in enumerate(self._times_s.tolist()):
            yield Frame(number, time_s, self._image)


def _json(path: Path) -> Any:
    if not path.is_file():
        raise LivemeshError(f"there is no file or folder of keypoints at {path}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise LivemeshError(f"{path} is larger than {MAX_FILE_BYTES // 10**9} GB; split it and its video")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise LivemeshError(f"{path} is not JSON ({error})") from error


def _openpose(content: dict[str, Any], file: Path) -> Iterator[tuple[str, list[Any]]]:
    """The frame's name, and its people's flat lists of numbers."""
    found = (person["pose_keypoints_2d"] for person in content["people"])
    yield file.name, [values for values in found if values != []]


def _coco(content: list[dict[str, Any]]) -> Iterator[tuple[str, list[Any]]]:
    for result in content:
        name = result["image_id"]
        yield str(int(name) if isinstance(name, float) else name), [result["keypoints"]]


def _frame_number(name: str) -> int:
    """The last number in a name, before any suffix; 0 if it has none, as a single picture's may not."""
    return int([0, *re.findall(r"\d+", Path(name).stem)][-1])


def _coco_points(values: Any, file: Path) -> Array:
    numbers = np.array(values, float)
    if numbers.size % 3 or numbers.size // 3 not in _COCO_AMONG:
        counts = ", ".join(map(str, _COCO_AMONG))
        raise LivemeshError(f"{file} has a person with {numbers.size} numbers, not x, y and score for {counts} points")
    return np.asarray(numbers.reshape(-1, 3)[_COCO_AMONG[numbers.size // 3]])


def _cleaned(keypoints: Array) -> Array:
    is_found = np.isfinite(keypoints).all(-1) & keypoints[..., :2].any(-1) & (keypoints[..., 2] >= MIN_SCORE)
    return np.where(is_found[..., None], np.minimum(keypoints, (np.inf, np.inf, 1)), 0)

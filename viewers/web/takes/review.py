"""A result as the review screen asks for it: an outline of the whole, and its frames a run at a time."""

from functools import cached_property
from pathlib import Path

import av
import numpy as np

from ....exports.clip import Clip
from ....exports.overlay.paint import colour_of
from ....exports.validity import doubtful_spans_s
from ....scene.arrays import Array
from ....scene.results.frames import FrameResult
from ....scene.results.motion import Motion
from ....scene.results.rows import height_m
from ....scene.skeleton import BODY_JOINTS, CONTACTS
from ..messages import Message, listed, result_message

MAX_FRAMES_AT_ONCE = 120
PATH_STEP_S = 0.1

_CONTACT_JOINTS = {
    "heel": ("ankle", 0.1),
    "toe": ("foot", 0.06),
    "knee": ("knee", 0.08),
    "hand": ("wrist", 0.06),
    "elbow": ("elbow", 0.06),
    "seat": ("pelvis", 0.16),
    "back": ("spine2", 0.14),
}
"""For each part that can rest on something: its nearest joint, and how many metres under that its mark is drawn."""


class Review:
    def __init__(self, motion: Motion, folder: Path, picture: Path | None, has_meshes: bool = False) -> None:
        """`folder` is the result's. `picture` is a video or a still of it, which `has_meshes` if it is an overlay."""
        self.motion = motion
        self.folder = folder
        self.picture = picture
        self.has_meshes = has_meshes
        self._clip = Clip(motion)
        self._starts = np.searchsorted(motion.rows["frame"], np.arange(len(motion) + 1))

    @cached_property
    def outline(self) -> Message:
        clip = self._clip
        times_s = clip.times_s - clip.times_s[0]
        is_still = self.picture is not None and self.picture.suffix == ".jpg"
        video_s = None if is_still else self._video_times_s(times_s)
        frames = np.arange(len(times_s))
        moves = np.array([shot.camera_moves for shot in self.motion.shots])[self.motion.frame_shot]
        return {
            "times_s": listed(times_s),
            "picture": "still" if is_still else None if video_s is None else "video",
            "video_s": None if video_s is None else listed(video_s),
            "has_meshes": self.has_meshes and (is_still or video_s is not None),
            "camera_path": self._path(frames[moves], clip.T_upright_camera[moves, :3, 3]),
            "contact_joints": [_contact_joint(name) for name in CONTACTS],
            "people": [self._person(track) for track in clip.tracks],
        }

    def frames(self, first: int, count: int) -> list[Message]:
        indices = range(max(first, 0), min(first + min(count, MAX_FRAMES_AT_ONCE), len(self.motion)))
        return [result_message(self._result(index), None) for index in indices]

    def _result(self, index: int) -> FrameResult:
        motion = self.motion
        rows = motion.rows[self._starts[index] : self._starts[index + 1]]
        return FrameResult(index, float(motion.frame_time_s[index]), motion.cameras.shot_at(index), rows, motion.body)

    def _person(self, track: Array) -> Message:
        person = self._clip.person(track)
        frames = person.rows["frame"]
        doubtful_s = doubtful_spans_s(person.rows["time_s"], person.rows["confidence"])
        return {
            "id": person.id,
            "colour": colour_of(person.id).astype(int).tolist(),
            "height_m": round(height_m(person.body, person.betas), 3),
            "present": [frames[run[[0, -1]]].tolist() for run in person.runs],
            "doubtful": np.searchsorted(self._clip.times_s, doubtful_s).tolist(),
            "path": self._path(frames, person.pelvis_m),
        }

    def _path(self, frames: Array, places_m: Array) -> list[list[float]]:
        """Rows of frame, x, y and z in the upright frame, a few to a second."""
        kept = np.unique(self._clip.times_s[frames] // PATH_STEP_S, return_index=True)[1]
        path: list[list[float]] = np.column_stack([frames, places_m])[kept].round(3).tolist()
        return path

    def _video_times_s(self, times_s: Array) -> Array | None:
        """When each frame's picture comes in the video, if there is one that can be read."""
        if self.picture is None:
            return None
        try:
            with av.open(f"file:{self.picture}") as container:
                stream = container.streams.video[0]
                ticks = [packet.pts for packet in container.demux(stream) if packet.pts is not None]
                own_s = np.sort(ticks) * float(stream.time_base or 0)
                if not ticks or len(ticks) < stream.frames:
                    return None
        except (av.FFmpegError, IndexError):
            return None
        return own_s if len(own_s) == len(times_s) else times_s  # A live recording's overlay may skip frames.


def _contact_joint(contact: str) -> Message:
    part = contact.rpartition("_")[2]
    joint, drop_m = _CONTACT_JOINTS[part]
    return {"joint": BODY_JOINTS.index(contact.replace(part, joint)), "drop_m": drop_m}

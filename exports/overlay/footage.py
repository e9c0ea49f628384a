"""The pictures of a saved result, from its overlay, in any order."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from ...scene.arrays import Image
from ...scene.errors import LivemeshError, LivemeshWarning
from ...scene.results.motion import Motion
from ...stream.sources.files import Video, open_source

MAX_SKIP_FRAMES = 30
"""Farther ahead than this, seeking is quicker than decoding on."""


class Footage:
    """Frames that a damaged overlay lacks have no picture."""

    def __init__(self, motion: Motion, overlay: Path | None) -> None:
        self._image: Image | None = None
        self._container: InputContainer | None = None
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._shown = -MAX_SKIP_FRAMES - 1
        try:
            source = None if overlay is None else open_source(overlay)
            if isinstance(source, Video):
                self._open(source, motion)
            elif source:
                self._image = next(source.frames()).image
        except (LivemeshError, av.FFmpegError):
            self.close()
            self._container = None
            warnings.warn(f"{overlay} is damaged, so the people are shown without it", LivemeshWarning, 2)

    def _open(self, source: Video, motion: Motion) -> None:
        self._container = source.open()
        stream = self._container.streams.video[0]
        self._pts = np.sort([packet.pts for packet in self._container.demux(stream) if packet.pts is not None])
        if not len(self._pts):
            raise LivemeshError("it has no frames")
        if len(self._pts) < stream.frames:
            warnings.warn(f"{source.path} is cut short, so later frames are shown without it", LivemeshWarning, 2)
        self._nearest = np.arange(len(motion))
        if max(len(self._pts), stream.frames) != len(motion):  # A live recording's overlay may skip frames.
            own_s = self._pts * float(stream.time_base or 0)
            numbers = np.arange(len(self._pts))
            self._nearest = np.interp(motion.frame_time_s - motion.frame_time_s[0], own_s, numbers).round()

    def picture(self, frame: int) -> Image | None:
        """It is not to be drawn on."""
        if self._container and (wanted := int(self._nearest[frame])) != self._shown:
            try:
                found = self._decode(self._container, wanted) if wanted < len(self._pts) else None
            except av.FFmpegError:
                found = None
            self._shown = -MAX_SKIP_FRAMES - 1 if found is None else wanted
            self._image = None if found is None else np.asarray(found.to_ndarray(format="rgb24"))
        return self._image

    def _decode(self, container: InputContainer, wanted: int) -> av.VideoFrame | None:
        if not 0 < wanted - self._shown <= MAX_SKIP_FRAMES:
            container.seek(int(self._pts[wanted]), stream=container.streams.video[0])
            self._frames = container.decode(video=0)
        return next((picture for picture in self._frames if (picture.pts or 0) >= self._pts[wanted]), None)

    def close(self) -> None:
        if self._container:
            self._container.close()

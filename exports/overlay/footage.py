"""The pictures of a saved result, from its overlay, in any order."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from ...scene.arrays import Image
from ...scene.results.motion import Motion
from ...stream.sources.files import Video, open_source

MAX_SKIP_FRAMES = 30
"""Farther ahead than this, seeking is quicker than decoding on."""


class Footage:
    def __init__(self, motion: Motion, overlay: Path | None) -> None:
        source = None if overlay is None else open_source(overlay)
        self._image = None if source is None or isinstance(source, Video) else next(source.frames()).image
        self._container = source.open() if isinstance(source, Video) else None
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._shown = -MAX_SKIP_FRAMES - 1
        if self._container:
            stream = self._container.streams.video[0]
            self._pts = np.sort([packet.pts for packet in self._container.demux(stream) if packet.pts is not None])
            self._nearest = np.arange(len(motion))
            if len(self._pts) != len(motion):  # A live recording's overlay may skip frames.
                own_s = self._pts * float(stream.time_base or 0)
                numbers = np.arange(len(self._pts))
                self._nearest = np.interp(motion.frame_time_s - motion.frame_time_s[0], own_s, numbers).round()

    def picture(self, frame: int) -> Image | None:
        """It is not to be drawn on."""
        if self._container and (wanted := int(self._nearest[frame])) != self._shown:
            if not 0 < wanted - self._shown <= MAX_SKIP_FRAMES:
                self._container.seek(int(self._pts[wanted]), stream=self._container.streams.video[0])
                self._frames = self._container.decode(video=0)
            found = next((picture for picture in self._frames if (picture.pts or 0) >= self._pts[wanted]), None)
            self._shown = wanted
            self._image = None if found is None else np.asarray(found.to_ndarray(format="rgb24"))
        return self._image

    def close(self) -> None:
        if self._container:
            self._container.close()

"""A take's footage: checking what a visitor has sent, and making the copy and the thumbnail that the page shows."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import av
import cv2
import numpy as np
import PIL.Image

from ....exports.clip import Clip
from ....exports.overlay.draw import draw_people
from ....exports.overlay.video import VideoWriter, new_mp4
from ....scene.arrays import Image
from ....scene.errors import LivemeshError
from ....scene.files import atomic_path
from ....scene.results.motion import Motion
from ....stream.sources.files import Frame, open_source
from ....stream.sources.pictures import NotAPictureError, open_picture
from .take import Take

WHOLE_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,mxf,dv,h264,hevc,mjpeg,ivf,yuv4mpegpipe"
"""Those that hold their own video. A playlist could name the server's files."""
PREVIEW_SIDE_PX = 1280
THUMBNAIL_SIDE_PX = 240
KEYFRAME_EVERY = 15
"""Stepping back decodes up to this many frames."""


def check_is_whole(path: Path) -> None:
    """Refuse all but a picture, or a video that is in the file itself."""
    if not path.is_file() or not path.stat().st_size:
        raise LivemeshError(f"{path} is empty")
    try:
        with open_picture(path):
            return
    except NotAPictureError:
        pass
    try:
        av.open(f"file:{path}", options={"format_whitelist": WHOLE_FORMATS}, metadata_errors="replace").close()
    except (av.FFmpegError, ValueError) as error:
        advice = "If it was still being copied, open it again when that is done"
        raise LivemeshError(f"{path} is not a video or picture that can be read. {advice}") from error


def write_preview(take: Take, motion: Motion, on_frame: Callable[[], object]) -> None:
    """The preview has one picture for each of the motion's frames, upright and with no meshes."""
    clip = Clip(motion)
    size_px = _fitted(motion.shots[0].camera.size_px, PREVIEW_SIDE_PX)
    with closing(open_source(take.footage).frames()) as frames, atomic_path(take.preview) as partial:
        pictures = _upright(frames, motion, take.thumbnail)
        if len(motion) == 1:
            PIL.Image.fromarray(next(pictures)).resize(size_px).save(partial, quality=90)
            return
        with new_mp4(partial) as output:
            video = VideoWriter(output, size_px, clip.rate_hz, clip.times_s[0], KEYFRAME_EVERY)
            for time_s, picture in zip(clip.times_s, pictures, strict=False):
                video.write(picture, time_s)
                on_frame()
            video.finish()


def _upright(frames: Iterator[Frame], motion: Motion, thumbnail: Path) -> Iterator[Image]:
    """The pictures as they were tracked. The one half way through those with people also becomes the thumbnail."""
    chosen = motion.rows["frame"][len(motion.rows) // 2] if len(motion.rows) else 0
    for result, frame in zip(motion, frames, strict=False):
        picture = frame.oriented(motion.rotated_deg, motion.mirrored).image
        if result.index == chosen:
            draw_people(drawn := picture.copy(), result)
            small = cv2.resize(drawn, _fitted(result.camera.size_px, THUMBNAIL_SIDE_PX), interpolation=cv2.INTER_AREA)
            PIL.Image.fromarray(np.asarray(small)).save(thumbnail, quality=85)
        yield picture


def _fitted(size_px: tuple[int, int], side_px: int) -> tuple[int, int]:
    scale = min(side_px / max(size_px), 1)
    return max(round(scale * size_px[0]), 1), max(round(scale * size_px[1]), 1)

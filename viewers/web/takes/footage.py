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
from ....exports.overlay.planes import Planes, within
from ....exports.overlay.video import VideoWriter, new_mp4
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
    size_px = within(motion.shots[0].camera.size_px, PREVIEW_SIDE_PX)
    orientation = motion.rotated_deg, motion.mirrored
    with closing(open_source(take.footage).frames()) as decoded, atomic_path(take.preview) as partial:
        frames = _with_thumbnail(decoded, motion, take.thumbnail)
        if len(motion) == 1:
            PIL.Image.fromarray(next(frames).oriented(*orientation).image).resize(size_px).save(partial, quality=90)
            return
        with new_mp4(partial) as output:
            video = VideoWriter(output, size_px, clip.rate_hz, clip.times_s[0], KEYFRAME_EVERY)
            for time_s, frame in zip(clip.times_s, frames, strict=False):
                video.write(Planes.of_frame(frame, *orientation, video.size_px), time_s)
                on_frame()
            video.finish()


def _with_thumbnail(frames: Iterator[Frame], motion: Motion, thumbnail: Path) -> Iterator[Frame]:
    """The motion's frames. The one half way through those with people also becomes the thumbnail."""
    chosen = motion.rows["frame"][len(motion.rows) // 2] if len(motion.rows) else 0
    for result, frame in zip(motion, frames, strict=False):
        if result.index == chosen:
            draw_people(drawn := frame.oriented(motion.rotated_deg, motion.mirrored).image.copy(), result)
            small = cv2.resize(drawn, within(result.camera.size_px, THUMBNAIL_SIDE_PX), interpolation=cv2.INTER_AREA)
            PIL.Image.fromarray(np.asarray(small)).save(thumbnail, quality=85)
        yield frame

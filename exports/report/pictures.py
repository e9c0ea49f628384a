"""The report's pictures, from the overlay. Without one, the mannequins are drawn alone."""

import base64
import io
from collections.abc import Iterator, Sequence

import numpy as np
import PIL.Image

from ...scene.arrays import Array
from ...scene.raster import draw_meshes
from ...scene.results.frames import Person
from ...scene.skeleton import KEYPOINTS, indices
from ..clip import Clip
from ..overlay.footage import Footage
from ..overlay.paint import lit_mesh
from . import markup

KEY_FRAMES = 6
KEY_FRAME_PX = 640
CLOSE_PX = 360
PORTRAIT_PX = 96, 128
MARGIN = 1.15
"""A crop is this many times the size of its person."""

_BACKGROUND = 40
_EARS = indices(KEYPOINTS, "ear")


class Pictures:
    def __init__(self, clip: Clip, footage: Footage) -> None:
        self._clip = clip
        self._footage = footage

    def key_frames(self) -> str:
        """Whole frames, spread over those that have people. Where there are several people, each has their id."""
        motion = self._clip.motion
        frames = np.unique(motion.rows["frame"]) if self._clip.tracks else np.arange(len(motion))
        figures = []
        for frame in _spread(frames).tolist():
            size_px = self._size_px(frame)
            scale = (2 if len(motion) == 1 else 1) * KEY_FRAME_PX / max(size_px)
            image = self._crop(frame, np.zeros(2), size_px, (size_px * min(scale, 1)).round().clip(1))
            ids = "".join(self._ids(frame)) if len(self._clip.tracks) > 1 else ""
            caption = f"{self._clip.times_s[frame]:.1f} s" if len(motion) > 1 else ""
            figures.append(_figure(_image(image, "A key frame") + ids, caption))
        width, height = self._size_px(0)
        least_px = (300 if width > height else 150) * (2.6 if len(motion) == 1 else 1)
        return markup.group("frames", figures, f"--width: {least_px:.0f}px")

    def moments(self, track: Array, captions: Sequence[tuple[float, str]]) -> str:
        """One person at some of these times, all at one scale."""
        chosen = [captions[n] for n in _spread(np.arange(len(captions)))]
        times_s = self._clip.motion.rows["time_s"][track]
        rows = self._clip.motion.rows[track[[abs(times_s - time_s).argmin() for time_s, _ in chosen]]]
        boxes = np.array([self._box(row) for row in rows])
        size_px = MARGIN * (boxes[:, 1] - boxes[:, 0]).max(0)
        size_px = np.maximum(size_px, 0.75 * size_px.max())
        shown_px = (size_px * CLOSE_PX / size_px.max()).round()
        figures = [
            _figure(_image(self._crop(row["frame"], box.mean(0) - size_px / 2, size_px, shown_px), "A key frame"), text)
            for row, box, (_, text) in zip(rows, boxes, chosen, strict=True)
        ]
        return markup.group(
            "frames close" if len(figures) > 1 else "frames", figures, "" if figures[1:] else "--width: 260px"
        )

    def portraits(self, tracks: Sequence[Array]) -> dict[int, str]:
        """Each person where they are best seen, by id."""
        rows = self._clip.motion.rows
        best = [track[np.argmax(rows["confidence"][track] * rows["visibility"][track].sum(1))] for track in tracks]
        portraits = {}
        for row in rows[np.sort(np.array(best, int))]:
            box = self._box(row)
            largest = (self._size_px(row["frame"]) / PORTRAIT_PX).min()
            size_px = np.array(PORTRAIT_PX) * min(MARGIN * ((box[1] - box[0]) / PORTRAIT_PX).max(), largest)
            image = self._crop(row["frame"], box.mean(0) - size_px / 2, size_px, np.array(PORTRAIT_PX))
            track_id = int(row["track_id"])
            style = f'class="portrait" style="border-color: {markup.colour(track_id)}"'
            portraits[track_id] = _image(image, f"Person {track_id}", style)
        return portraits

    def _size_px(self, frame: int) -> Array:
        return np.array(self._clip.motion.cameras.shot_at(frame).camera.size_px)

    def _rows_in(self, frame: int) -> Array:
        rows = self._clip.motion.rows
        return rows[slice(*np.searchsorted(rows["frame"], (frame, frame + 1)))]

    def _box(self, row: Array) -> Array:
        """(2, 2) the corners of the part of a person's box that is in the picture. It is never empty."""
        box = row["box"].reshape(2, 2).clip(0, self._size_px(int(row["frame"])))
        return np.array([box[0] - 1, box[1] + 1])

    def _ids(self, frame: int) -> Iterator[str]:
        for row in self._rows_in(frame):
            left, top = 100 * np.array([row["keypoints2d"][_EARS, 0].mean(), row["box"][1]]) / self._size_px(frame)
            place = f"left: {np.clip(left, 3, 97):.1f}%; top: max({top:.1f}%, 17px)"
            yield markup.badge(int(row["track_id"]), place)

    def _crop(self, frame: int, corner_px: Array, size_px: Array, shown_px: Array) -> PIL.Image.Image:
        """A part of a frame, at the size `shown_px`. It is moved into the frame as far as it fits."""
        camera = self._clip.motion.cameras.shot_at(frame).camera
        spare_px = camera.size_px - size_px
        corner_px = np.where(spare_px < 0, spare_px / 2, corner_px.clip(0, spare_px))
        width, height = shown_px.astype(int).tolist()
        if (picture := self._footage.picture(frame)) is None:
            image = np.full((height, width, 3), _BACKGROUND, np.uint8)
            view = camera.cropped(tuple(corner_px), tuple(size_px)).resized((width, height))
            draw_meshes(image, view, [lit_mesh(Person.from_row(row, self._clip.body)) for row in self._rows_in(frame)])
            return PIL.Image.fromarray(image)
        box = np.array([corner_px, corner_px + size_px]) * picture.shape[1::-1] / camera.size_px
        return PIL.Image.fromarray(picture).crop(tuple(box.ravel())).resize((width, height))


def _spread(values: Array) -> Array:
    return np.unique(values[((np.arange(KEY_FRAMES) + 0.5) * len(values) / KEY_FRAMES).astype(int)])


def _figure(content: str, caption: str) -> str:
    return f"<figure><div>{content}</div><figcaption>{caption}</figcaption></figure>"


def _image(image: PIL.Image.Image, about: str, attributes: str = "") -> str:
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    return f'<img alt="{about}" {attributes} src="data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}">'

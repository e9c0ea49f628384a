"""Finding the picture inside black bars."""

from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array, Image
from ...trackers.camera.lens import is_blank
from ...trackers.frame import Frame

BLACK_LEVEL = 12
MIN_BAR = 0.02
MIN_PICTURE = 0.2
MAX_ASYMMETRY = 0.01
"""These three are shares of the frame's side."""
MIN_LIT_EDGE = 0.5
"""The share of the picture's edge that must not be black, for it to be told from a dark scene."""
MAX_LIT_BARS = 0.25
"""The share of the bars that subtitles and logos may cover."""

_BLACK_GREY = 16 + BLACK_LEVEL
_SAMPLED_LINES = 32
_RINGING_PX = 8
"""Compression smears an edge by up to this."""
_MAX_SMEAR = 0.2
"""The brightness just outside an edge, as a share of that just inside."""


class Window(NamedTuple):
    """Where the picture lies in its frame."""

    corner_px: tuple[int, int]
    size_px: tuple[int, int]
    frame_size_px: tuple[int, int]

    @classmethod
    def whole(cls, size_px: tuple[int, int]) -> "Window":
        return cls((0, 0), size_px, size_px)

    @property
    def has_bars(self) -> bool:
        return self.size_px != self.frame_size_px

    def of(self, image: Image) -> Image:
        left, top = self.corner_px
        width, height = self.size_px
        return image[top : top + height, left : left + width]


def next_window(frame: Frame, last: Window | None) -> Window:
    """A frame's window. It stays as it was until the bars fill with picture, or wider ones are plainly there."""
    whole = Window.whole(frame.size_px)
    if last is None or last.frame_size_px != whole.size_px or _has_lost_bars(frame, last):
        last = whole
    if not has_black_edge(last.of(frame.grey)):
        return last
    image = frame.image
    left, right = _between_bars(image)
    top, bottom = _between_bars(image[:, left:right].swapaxes(0, 1))
    found = Window((left, top), (right - left, bottom - top), whole.size_px)
    shrinking = 1 - np.divide(found.size_px, last.size_px)
    return found if shrinking.max() > MIN_BAR and shrinking.min() > -MIN_BAR else last


def has_black_edge(grey: Array) -> bool:
    """Whether there may be bars: the top or the left is black where the narrowest bars would be."""
    height, width = grey.shape
    row = int(MIN_BAR / 2 * height)
    column = int(MIN_BAR / 2 * width)
    edges = grey[row, :: 1 + width // _SAMPLED_LINES], grey[:: 1 + height // _SAMPLED_LINES, column]
    return any(edge.max() <= _BLACK_GREY for edge in edges)


def _has_lost_bars(frame: Frame, window: Window) -> bool:
    """A flash fills the bars too, but with no picture."""
    if not window.has_bars:
        return False
    image = frame.image
    left, top = window.corner_px
    bars = [bar for bar, size in ((image[:, left // 2], left), (image[top // 2], top)) if size]
    others = [bar for bar, size in ((image[:, -1], left), (image[-1], top)) if size]
    lit = [(line[:: 1 + len(line) // _SAMPLED_LINES].max(1) > BLACK_LEVEL).mean() for line in bars + others]
    # A subtitle may run along one line, but not along the frame's own edge too.
    is_lit = any(min(pair) > MAX_LIT_BARS for pair in zip(lit[: len(bars)], lit[len(bars) :], strict=True))
    return is_lit and not is_blank(image)


def _between_bars(image: Image) -> tuple[int, int]:
    """The picture's first column and the one after its last. Bars come in pairs, of one width and with sharp edges."""
    levels = image[:: 1 + len(image) // _SAMPLED_LINES].max(2)
    width = levels.shape[1]
    sides = levels, levels[:, ::-1]
    bar_px = max(int(((side > BLACK_LEVEL).mean(0) > MIN_LIT_EDGE).argmax()) for side in sides)
    if not MIN_BAR * width <= bar_px <= (1 - MIN_PICTURE) * width / 2:
        return 0, width
    left, right = (_edge(side, bar_px, _RINGING_PX + round(MAX_ASYMMETRY * width)) for side in sides)
    return (left, width - right) if left and right else (0, width)


def _edge(levels: Array, near_px: int, within_px: int) -> int:
    """The column near a place at which a black bar ends; 0 if none does."""
    means = levels.mean(0)
    first = max(near_px - within_px, 1)
    edge = first + 1 + int(np.diff(means[first : near_px + within_px]).argmax())
    is_sharp = means[edge - 2] < _MAX_SMEAR * means[min(edge + 1, len(means) - 1)]
    is_bar = (levels[:, :edge] > BLACK_LEVEL).mean() < MAX_LIT_BARS
    return edge if is_sharp and is_bar else 0

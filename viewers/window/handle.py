"""The Open3D viewer, from the tracker's side. The windows have a process of their own, which asks for each frame."""

import importlib.util
import io
import multiprocessing
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ...exports.overlay.draw import draw_people
from ...exports.overlay.paint import colour_of, figure_vertices, tones_of
from ...scene.arrays import Array, Image
from ...scene.errors import LivemeshError
from ...scene.mannequin import mannequin_of
from ...scene.results.frames import FrameResult
from ..display import distance_m, height_m, lens_words, picture_of
from .follow import Follower
from .process import BACKGROUND, BAR_PX, FIRST_COLUMN, HEIGHT_PX, PANEL_PX, show

if TYPE_CHECKING:
    from ..replay import Replay

START_S = 60.0
SKIP_S = 5.0

_KEYS = "Drag or arrows: orbit    Home: reset    Space: pause    R: record    M: mirror    Q: quit"
_REPLAY_KEYS = "Space: pause    , . : a frame    [ ] : 5 s    0-9: jump    Arrows: orbit    M: mirror    Q: quit"
_TIMELINE_PX = 170, PANEL_PX - 20
_INK = (235, 238, 245)
_FAINT = (145, 153, 170)
_RED = (255, 96, 96)
_USE_THE_PAGE = "use `--view web`"


def why_no_window() -> str:
    """What stands in the way of the window, if anything does."""
    if importlib.util.find_spec("open3d") is None:
        return f"the window needs Open3D: install livemesh's `desktop` extra, or {_USE_THE_PAGE}"
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        screen = "this is Wayland without XWayland" if os.environ.get("WAYLAND_DISPLAY") else "there is none"
        return f"the window needs an X display, and {screen}; {_USE_THE_PAGE}"
    return ""


class Window:
    """Call it with each result. It returns at once; the window shows the newest whenever it is ready for one."""

    def __init__(
        self,
        on_quit: Callable[[], object],
        on_record: Callable[[], object],
        mirrored: bool = False,
        replay: "Replay | None" = None,
    ) -> None:
        if reason := why_no_window():
            raise LivemeshError(reason)
        self.is_recording = False
        self._replay = replay
        self._on_quit = on_quit
        self._on_record = on_record
        self._mirrored = mirrored
        self._status = ""
        self._paused = False
        self._follower = Follower()
        self._result: FrameResult | None = None
        self._arrivals_s: deque[float] = deque(maxlen=30)
        self._changed = threading.Event()
        self._closed = threading.Event()
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=show, args=[far_end], name="livemesh-window", daemon=True)
        self._process.start()
        far_end.close()
        self._thread = threading.Thread(target=self._serve, name="livemesh-window", daemon=True)

    def wait_until_open(self) -> None:
        problem = "Open3D could not start"
        with suppress(EOFError):
            if self._pipe.poll(START_S):
                problem = self._pipe.recv_bytes().decode()
        if problem:
            raise LivemeshError(f"the window cannot open ({problem}); {_USE_THE_PAGE}")
        self._thread.start()

    def __call__(self, result: FrameResult) -> None:
        self._arrivals_s.append(time.perf_counter())
        if not self._paused:
            self._result = result
            self._changed.set()

    def say(self, status: str) -> None:
        self._status = status
        self._changed.set()

    def close(self) -> None:
        self._closed.set()
        self._process.terminate()
        self._process.join()
        if self._thread.is_alive():
            self._thread.join()
        self._pipe.close()

    def _serve(self) -> None:
        """The process sends the keys pressed since it last asked, and gets a scene, or nothing if that is the same."""
        try:
            while not self._closed.is_set():
                for key in self._pipe.recv_bytes().decode():
                    self._pressed(key)
                if changed := self._changed.wait(1 / 60):
                    self._changed.clear()
                self._pipe.send_bytes(self._scene(self._result) if changed and self._result else b"")
        except (EOFError, ConnectionError):
            pass
        finally:
            self._on_quit()

    def _pressed(self, key: str) -> None:
        if self._replay:
            _steer(self._replay, key)
        else:
            self._paused ^= key == " "
        self._mirrored ^= key == "M"
        if key == "R":
            self._on_record()
        self._changed.set()

    def _scene(self, result: FrameResult) -> bytes:
        T = result.shot.T_upright_camera
        (width, height) = result.camera.size_px
        people = result.people
        mannequin = mannequin_of(result.body)
        faces = mannequin.model.faces
        corners = result.camera.rays(np.array([[0.0, 0], [width, 0], [width, height], [0, height]]))
        points = np.concatenate([np.zeros((1, 3)), 0.35 * corners, *map(figure_vertices, people)])
        self._follower.update(result)
        origin_m = self._follower.origin_m
        mirror = (-1 if self._mirrored else 1, 1, 1)
        points_floor = (points @ T[:3, :3].T + T[:3, 3] - origin_m) * mirror
        np.savez(
            packed := io.BytesIO(),
            panel=self._panel(result),
            frustum=points_floor[:5],
            trail=(np.array(self._follower.trail_m) - origin_m) * mirror,
            grid_corner=-(origin_m % 1) * mirror,
            vertices=points_floor[5:].reshape(len(people), len(mannequin.tones), 3),
            faces=faces[:, ::-1] if self._mirrored else faces,
            colours=np.array([tones_of(person.track_id)[mannequin.tones] / 255 for person in people]),
        )
        return packed.getvalue()

    def _panel(self, result: FrameResult) -> Image:
        """The overlay with its labels, above a bar of figures and keys."""
        panel = np.full((HEIGHT_PX, PANEL_PX, 3), BACKGROUND, np.uint8)
        bar = HEIGHT_PX - BAR_PX
        picture = picture_of(result, PANEL_PX, bar, enlarge=True).copy()
        height, width = picture.shape[:2]
        draw_people(picture, result, result.camera.resized((width, height)))
        left = (PANEL_PX - width) // 2
        top = (bar - height) // 2
        panel[top : top + height, left : left + width] = picture[:, ::-1] if self._mirrored else picture
        for person in result.people:
            x0, y0, x1, _ = person.box * width / result.camera.size_px[0]
            x = left + (width - (x0 + x1) / 2 if self._mirrored else (x0 + x1) / 2)
            label = f"Person {person.track_id}:  {distance_m(person):.1f} m away, {height_m(person):.2f} m tall"
            _chip(panel, label, x, min(top + y0, bar) - 14, colour_of(person.track_id))
        if notice := self._status or ("Paused" if self._paused else "" if len(result.rows) else "Nobody in view"):
            _chip(panel, notice, PANEL_PX / 2, top + height - 24, np.array(_INK))
        if self._replay:
            _draw_timeline(panel, self._replay, result.index)
            return panel
        arrivals_s = list(self._arrivals_s)
        rate_hz = (len(arrivals_s) - 1) / max(time.perf_counter() - arrivals_s[0], 1e-3)
        lens = f"Lens {result.camera.vfov_deg:.0f} degrees, {lens_words(result.shot)}"
        _write(panel, f"{rate_hz:.0f} frames/s      {lens}", (12, bar + 22), _INK)
        _write(panel, _KEYS, (12, bar + 44), _FAINT)
        if self.is_recording:
            cv2.circle(panel, (PANEL_PX - 100, bar + 17), 5, _RED, cv2.FILLED, cv2.LINE_AA)
            _write(panel, "Recording", (PANEL_PX - 88, bar + 22), _RED)
        return panel


def _steer(replay: "Replay", key: str) -> None:
    if key == " ":
        replay.play(not replay.is_playing)
    elif key in ",.":
        replay.show(replay.frame + (1 if key == "." else -1))
    elif key in "[]":
        replay.seek(replay.position_s + (SKIP_S if key == "]" else -SKIP_S))
    elif ord(key) >= FIRST_COLUMN:
        replay.seek(float(np.interp(ord(key) - FIRST_COLUMN, _TIMELINE_PX, (0, replay.duration_s))))
    elif key.isdecimal():
        replay.seek(int(key) / 10 * replay.duration_s)


def _draw_timeline(panel: Image, replay: "Replay", frame: int) -> None:
    y = HEIGHT_PX - BAR_PX + 17
    (left, right) = _TIMELINE_PX
    times_s = replay.motion.frame_time_s
    x = round(np.interp(replay.times_s[frame], (0, replay.duration_s), _TIMELINE_PX))
    _write(panel, f"{times_s[frame]:.2f} of {times_s[-1]:.2f} s", (12, y + 5), _INK)
    cv2.line(panel, (left, y), (right, y), _FAINT, 2, cv2.LINE_AA)
    cv2.line(panel, (left, y), (x, y), _INK, 3, cv2.LINE_AA)
    cv2.circle(panel, (x, y), 7, _INK, cv2.FILLED, cv2.LINE_AA)
    _write(panel, _REPLAY_KEYS, (12, y + 27), _FAINT)


def _write(image: Image, text: str, corner: tuple[int, int], colour: tuple[int, ...]) -> None:
    cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)


def _chip(image: Image, text: str, centre_x: float, centre_y: float, colour: Array) -> None:
    width = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.45, 1)[0][0]
    x = round(max(min(centre_x - width / 2, image.shape[1] - width - 12), 12))
    y = round(max(centre_y, 14))
    cv2.line(image, (x, y), (x + width, y), BACKGROUND, 22, cv2.LINE_AA)
    _write(image, text, (x, y + 5), tuple(map(int, colour)))

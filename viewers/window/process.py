"""Two Open3D windows side by side: the picture, and the scene. They only show what `window.Window` sends.

They are of Open3D's older kind, which needs no Vulkan, and which cannot put a picture and a scene in one window.
"""

import io
import json
import os
import signal
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from ...scene.arrays import Array

BACKGROUND = (15, 18, 25)
PANEL_PX = 768
SCENE_PX = 560
HEIGHT_PX = 560
BAR_PX = 56
GRID_M = 30
FIRST_COLUMN = 0x100
"""A press on the bar under the picture is sent as a key: the character that is its column plus this."""

_RIGHT, _LEFT, _DOWN, _UP, _HOME = 262, 263, 264, 265, 268
"""GLFW's codes for those keys."""
_PRESS = 1
_REPEAT = 2
_TRAIL_COLOUR = (0.5, 0.55, 0.68)
_FRUSTUM_EDGES = [(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (2, 3), (3, 4), (4, 1)]


def show(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The tracker hears it too, and ends this process.
    os.environ["XDG_SESSION_TYPE"] = "x11"  # Open3D's windows do not work on Wayland itself, but do through XWayland.
    os.environ.pop("WAYLAND_DISPLAY", None)
    os.environ["OMP_NUM_THREADS"] = "1"
    if hasattr(os, "nice"):
        os.nice(10)  # Without a graphics card, drawing would take the cores from tracking.
    try:
        windows = _Windows()
    except (ImportError, OSError) as error:
        pipe.send_bytes(str(error).encode())
        return
    with suppress(EOFError, ConnectionError):
        pipe.send_bytes(b"")
        while windows.poll():
            pipe.send_bytes(windows.take_keys().encode())
            if scene := pipe.recv_bytes():
                windows.update(dict(np.load(io.BytesIO(scene))))


class _Windows:
    def __init__(self) -> None:
        import open3d

        open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
        self._open3d: Any = open3d
        self._keys = ""
        self._picture = self._window("livemesh", PANEL_PX, left=16)
        self._panel = self._open3d.geometry.Image(np.full((HEIGHT_PX, PANEL_PX, 3), BACKGROUND, np.uint8))
        self._picture.add_geometry(self._panel)
        self._pointer_px = (0.0, 0.0)
        self._is_dragging = False
        self._picture.register_mouse_move_callback(self._moved)
        self._picture.register_mouse_button_callback(self._clicked)
        self._scene = self._window("livemesh: scene", SCENE_PX, left=20 + PANEL_PX)
        _soften_lights(self._scene.get_render_option())
        self._meshes: list[Any] = []
        self._frustum = self._lines(np.zeros((5, 3)), _FRUSTUM_EDGES, (0.75, 0.8, 0.9))
        self._trail = self._lines(np.zeros((2, 3)), [(0, 1)], _TRAIL_COLOUR)
        self._floor = self._grid()
        self._grid_corner: Array = np.zeros(3)
        self._scene.add_geometry(self._floor)  # Its size sets how far the view can see.
        self._scene.add_geometry(self._frustum, reset_bounding_box=False)
        self._scene.add_geometry(self._trail, reset_bounding_box=False)
        self._people_centre = np.array([0, 0.9, -3.0])
        self._is_aimed = False
        self._aim()

    def poll(self) -> bool:
        """Draw, and handle input. False once either window has been closed."""
        return all(window.poll_events() for window in (self._scene, self._picture))

    def take_keys(self) -> str:
        keys = self._keys
        self._keys = ""
        return keys

    def update(self, scene: Mapping[str, Array]) -> None:
        np.asarray(self._panel)[:] = scene["panel"]
        self._picture.update_geometry(self._panel)
        points = self._open3d.utility.Vector3dVector
        self._frustum.points = points(scene["frustum"])
        self._scene.update_geometry(self._frustum)
        self._travel(scene["trail"], scene["grid_corner"])
        while len(self._meshes) > len(scene["vertices"]):
            self._scene.remove_geometry(self._meshes.pop(), reset_bounding_box=False)
        for n, (vertices, colours) in enumerate(zip(scene["vertices"], scene["colours"], strict=True)):
            mesh = self._meshes[n] if n < len(self._meshes) else self._open3d.geometry.TriangleMesh()
            mesh.vertices = points(vertices)
            mesh.triangles = self._open3d.utility.Vector3iVector(np.ascontiguousarray(scene["faces"]))
            mesh.vertex_normals = points()  # Open3D would add the new ones to the old.
            mesh.compute_vertex_normals()
            mesh.vertex_colors = points(colours)
            if n < len(self._meshes):
                self._scene.update_geometry(mesh)
            else:
                self._meshes.append(mesh)
                self._scene.add_geometry(mesh, reset_bounding_box=False)
        if self._meshes:
            self._people_centre = scene["vertices"].mean((0, 1))
            if not self._is_aimed:
                self._is_aimed = True
                self._aim()

    def _travel(self, trail: Array, grid_corner: Array) -> None:
        """The view stays, and the floor slides under it."""
        self._floor.translate(grid_corner - self._grid_corner)
        self._grid_corner = grid_corner
        self._scene.update_geometry(self._floor)
        ends = np.arange(len(trail))
        self._trail.points = self._open3d.utility.Vector3dVector(trail)
        self._trail.lines = self._open3d.utility.Vector2iVector(np.column_stack([(ends - 1).clip(0), ends]))
        self._scene.update_geometry(self._trail.paint_uniform_color(_TRAIL_COLOUR))

    def _window(self, title: str, width: int, left: int) -> Any:
        visualization = self._open3d.visualization
        window = visualization.VisualizerWithKeyCallback()
        if not window.create_window(title, width, HEIGHT_PX, left, 80):
            raise OSError("the display cannot be reached, or has no OpenGL")
        options = window.get_render_option()
        options.background_color = np.array(BACKGROUND) / 255
        options.mesh_shade_option = visualization.MeshShadeOption.Color  # Open3D's name for smooth shading.
        for key in " RM,.[]0123456789":
            window.register_key_action_callback(ord(key), partial(self._pressed, key))
        for code, turn in {_LEFT: (40, 0), _RIGHT: (-40, 0), _UP: (0, 40), _DOWN: (0, -40)}.items():
            window.register_key_callback(code, partial(self._orbit, turn))
        window.register_key_callback(_HOME, self._aim)
        return window

    def _pressed(self, key: str, _: object, action: int, modifiers: int) -> bool:
        self._keys += key * (action == _PRESS or (action == _REPEAT and key in ",.[]"))
        return False

    def _clicked(self, window: object, button: int, action: int, modifiers: int) -> bool:
        self._is_dragging = action == _PRESS and 0 <= self._pointer_px[1] - (HEIGHT_PX - BAR_PX) < BAR_PX
        return self._moved(window, *self._pointer_px)

    def _moved(self, _: object, x_px: float, y_px: float) -> bool:
        self._pointer_px = x_px, y_px
        self._keys += chr(FIRST_COLUMN + min(max(round(x_px), 0), PANEL_PX)) * self._is_dragging
        return False

    def _orbit(self, turn: tuple[int, int], _: object) -> bool:
        self._scene.get_view_control().rotate(*turn)
        self._scene.update_renderer()
        return False

    def _aim(self, _: object = None) -> bool:
        """From behind and beside the camera, with both it and the people in view."""
        view = self._scene.get_view_control()
        reach_m = float(np.hypot(*self._people_centre[::2]))
        view.set_lookat(self._people_centre * (0.7, 0, 0.7) + (0, 0.9, 0))
        view.set_front([np.interp(reach_m, (1.5, 5), (0.8, 0.33)), 0.25, 0.91])
        view.set_up([0, 1, 0])
        view.set_zoom((0.9 + 0.46 * reach_m) / (2 * GRID_M))
        view.set_constant_z_near(0.1)
        self._scene.update_renderer()
        return False

    def _grid(self) -> Any:
        marks = np.arange(-GRID_M, GRID_M + 1.0)
        ends = np.array([[(m, 0, -GRID_M), (m, 0, GRID_M), (-GRID_M, 0, m), (GRID_M, 0, m)] for m in marks])
        return self._lines(ends.reshape(-1, 3), np.arange(4 * len(marks)).reshape(-1, 2), (0.17, 0.2, 0.27))

    def _lines(self, points: Array, edges: Any, colour: tuple[float, float, float]) -> Any:
        utility = self._open3d.utility
        lines = self._open3d.geometry.LineSet(utility.Vector3dVector(points), utility.Vector2iVector(edges))
        return lines.paint_uniform_color(colour)


def _soften_lights(options: Any) -> None:
    """Open3D's own burn out pale colours. They can be set only through a file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "options.json")
        options.save_to_json(str(path))
        stored = json.loads(path.read_text()) | {"light_ambient_color": [0.25] * 3}
        for light in range(4):
            stored |= {f"light{light}_diffuse_power": 0.36, f"light{light}_specular_power": 0.04}
        path.write_text(json.dumps(stored))
        options.load_from_json(str(path))

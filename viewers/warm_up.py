"""Loading every network and kernel before the first real frame, so that it is as quick as the rest."""

import gc
from contextlib import closing
from dataclasses import replace

import numpy as np

from ..engines.models import Models
from ..exports.overlay.draw import draw_people
from ..exports.overlay.paint import shaded
from ..scene.body import open_body
from ..scene.camera import Camera
from ..scene.raster import Mesh, draw_meshes, vertex_normals
from ..scene.skeleton import JOINTS
from ..stream.session import Session
from ..stream.settings import Settings
from ..stream.sources.live import LiveSource

_FRAMES = 12


def warm_up(models: Models, settings: Settings) -> bool:
    """Track a drawn figure for a moment. Gives whether it was found, and so whether every step has run."""
    body = open_body()
    camera = Camera.from_vfov(45, (480, 480))
    pose = np.zeros((len(body.parents), 3))
    pose[0, 0] = np.pi
    pose[[JOINTS.index("left_shoulder"), JOINTS.index("right_shoulder")], 2] = -1, 1
    vertices = body.vertices(pose, np.zeros(body.beta_count), np.zeros(3))
    vertices += (0, 0, 2.8) - vertices.mean(0)
    picture = np.full((480, 480, 3), 70, np.uint8)
    skin = shaded(vertex_normals(vertices, body.faces), np.tile([230.0, 180, 150], (len(vertices), 1)))
    draw_meshes(picture, camera, [Mesh(vertices, body.faces, skin)])

    source = LiveSource("figure")
    found = 0
    source.put(picture.copy, 0)
    with closing(Session(source, replace(settings, intrinsics=None), models).frames()) as results:
        for result in results:
            draw_people(picture.copy(), result)
            found += bool(len(result.rows))
            if found == 3 or result.index == _FRAMES:
                break
            source.put(picture.copy, (result.index + 1) / 30)
    gc.collect()
    gc.freeze()  # Otherwise each full collection searches all that has been loaded, and a frame waits for it.
    return bool(found)

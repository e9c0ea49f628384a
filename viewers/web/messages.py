"""What the server tells a page: the mannequin once, and then a result for each frame."""

import json
from typing import Any

import numpy as np

from ...exports.overlay.paint import colour_of, tones_of
from ...scene.arrays import Array
from ...scene.body import BodyModel
from ...scene.mannequin import JOINT, mannequin_of
from ...scene.raster import vertex_normals
from ...scene.results.frames import FrameResult
from ..display import distance_m, height_m, lens_words

Message = dict[str, Any]

_COLUMNS = (
    "box",
    "pose",
    "betas",
    "transl",
    "keypoints3d",
    "visibility",
    "hand_confidence",
    "face_confidence",
    "contact",
)


def result_message(result: FrameResult, stamp: int | None) -> Message:
    camera = result.camera
    return {
        "type": "result",
        "frame": result.index,
        "time_s": round(result.time_s, 4),
        "stamp": stamp,
        "camera": {
            "size": camera.size_px,
            "K": listed(camera.K),
            "distortion": listed(camera.distortion),
            "distortion_model": camera.distortion_model,
            "vfov_deg": round(camera.vfov_deg, 2),
            "vfov_sd_deg": round(result.shot.vfov_sd_deg, 2),
            "lens_source": result.shot.lens_source,
            "lens_words": lens_words(result.shot),
        },
        "T_floor_camera": listed(result.shot.T_upright_camera),
        "floor_known": result.shot.T_world_camera is not None,
        "camera_moves": bool(result.shot.camera_moves),
        "people": [
            {
                "id": person.track_id,
                "colour": colour_of(person.track_id).astype(int).tolist(),
                "joint_colour": tones_of(person.track_id)[JOINT].astype(int).tolist(),
                "confidence": round(person.confidence, 3),
                "distance_m": round(distance_m(person), 3),
                "height_m": round(height_m(person), 3),
                **{name: listed(getattr(person, name)) for name in _COLUMNS},
                **({"expression": listed(person.expression)} if person.expression.any() else {}),
            }
            for person in result.people
        ],
    }


def packed_mannequin(body: BodyModel) -> bytes:
    mannequin = mannequin_of(body)
    face = {"face_vertices": shapes.vertices, "face_offsets": shapes.offsets_m} if (shapes := mannequin.face) else {}
    return packed_body(mannequin.model, tones=mannequin.tones, **face)


def packed_body(body: BodyModel, **more: Array) -> bytes:
    """A 32-bit length, that much JSON that gives each array's type and shape, and the arrays; little-endian."""
    names = "template", "shape_dirs", "faces", "rest_joints", "parents", "skin_joints", "skin_weights", "pose_dirs"
    arrays = {name: array for name in names if (array := getattr(body, name)) is not None} | more
    arrays["normals"] = vertex_normals(body.template.astype(float), body.faces)
    arrays = {name: array.astype("<f4" if array.dtype.kind == "f" else "<i4") for name, array in arrays.items()}
    header = json.dumps({name: {"type": a.dtype.name, "shape": a.shape} for name, a in arrays.items()}).encode()
    header += b" " * (-len(header) % 4)
    return b"".join([len(header).to_bytes(4, "little"), header, *(array.tobytes() for array in arrays.values())])


def listed(values: Array) -> Any:
    return np.asarray(values, float).round(5).tolist()

"""What the overlay can show besides the meshes: skeletons, angles at the joints, and a view from the side."""

from collections.abc import Collection
from dataclasses import replace

import cv2
import numpy as np

from ...scene.arrays import Array, Image, unit
from ...scene.camera import Camera
from ...scene.raster import draw_meshes
from ...scene.results.frames import FrameResult, Person
from ...scene.rotations import matrix_to_rotvec, rotvec_to_matrix
from ...scene.skeleton import BONES, KEYPOINT_HIPS, KEYPOINTS, SIDES
from ..anatomy import ANGLES, angles_deg, points_m
from ..validity import MIN_VALIDITY, angle_validity, keypoint_validity
from . import LAYERS
from .draw import draw_people
from .paint import colour_of, lit_mesh

WRITTEN = {"knee": "knee_flexion", "elbow": "elbow_flexion", "hip": "hip_flexion", "shoulder": "shoulder_elevation"}
"""The angle that is written at each joint. Where two labels would overlap, the first is kept."""
MIN_LABELLED_SHARE = 0.2
"""People who are smaller than this share of the picture's short side have no room for labels."""
SIDE_SHARE = 0.4
"""The side view's size, as a share of the picture's short side."""
SIDE_DISTANCE_M = 8.0
SIDE_SPAN_M = 2.7
SIDE_NEIGHBOURS_M = 2.5
"""It shows this much of the world, about the person who came first, with those who are this near to them."""

_DARK = 22, 27, 42
_WHITE = 255, 255, 255
_FLOOR = 52, 60, 82
_FLOOR_SHARE = 0.08
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FAR_PX = 30_000
"""OpenCV's coordinates are integers, which a point beside the camera would overflow."""


def draw_layers(image: Image, result: FrameResult, layers: Collection[str]) -> None:
    """Draw some of `LAYERS` on the result's own picture."""
    for name, draw in zip(LAYERS, (draw_people, _draw_skeletons, _draw_angles, _draw_side_view), strict=True):
        if name in layers and len(result.rows):
            draw(image, result)


def _draw_skeletons(image: Image, result: FrameResult) -> None:
    """Doubtful bones are thin."""
    for row, validity in zip(result.rows, keypoint_validity(result.rows), strict=True):
        pixels = _pixels(row["keypoints2d"])
        is_seen = validity >= MIN_VALIDITY
        width_px = max(round(_size_px(row, image) / 130), 1)
        colour = colour_of(int(row["track_id"])).tolist()
        is_sure = is_seen[BONES].all(1)
        cv2.polylines(image, list(pixels[BONES[~is_sure]]), False, colour, 1, cv2.LINE_AA)
        for paint, thickness_px in (_DARK, width_px + 2), (colour, width_px):
            cv2.polylines(image, list(pixels[BONES[is_sure]]), False, paint, thickness_px, cv2.LINE_AA)
        for pixel in pixels[np.intersect1d(BONES, np.flatnonzero(is_seen))]:
            cv2.circle(image, pixel.tolist(), width_px + 1, _WHITE, cv2.FILLED, cv2.LINE_AA)


def _draw_angles(image: Image, result: FrameResult) -> None:
    """Each label stands on the outer side of its joint. Doubtful angles are left out."""
    rows = result.rows
    all_deg = angles_deg(rows["pose"], points_m(result.body, rows))  # No angle that is written needs the vertical.
    height_px = max(min(image.shape[:2]) // 40, 9)
    taken: list[Array] = []
    for row, own_deg, validity in zip(rows, all_deg, angle_validity(keypoint_validity(rows)), strict=True):
        if _size_px(row, image) < MIN_LABELLED_SHARE * min(image.shape[:2]):
            continue
        for joint, angle in WRITTEN.items():
            pixels = _pixels(row["keypoints2d"][[KEYPOINTS.index(f"{side}_{joint}") for side in SIDES]])
            for side, pixel, other in zip(SIDES, pixels, pixels[::-1], strict=True):
                column = ANGLES.index(f"{side}_{angle}")
                if validity[column] >= MIN_VALIDITY:
                    text = f"{side[0].upper()} {own_deg[column]:z.0f}"
                    _label(image, text, pixel, pixel[0] > other[0], height_px, taken)


def _label(image: Image, text: str, pixel: Array, to_the_right: bool, height_px: int, taken: list[Array]) -> None:
    """Write an angle beside a pixel, unless it would cover one of the boxes in `taken`, and add its own to them."""
    thickness_px = max(height_px // 10, 1)
    scale = cv2.getFontScaleFromHeight(_FONT, height_px, thickness_px)
    (width_px, text_px), _ = cv2.getTextSize(text, _FONT, scale, thickness_px)
    pad_px = height_px // 3
    size_px = np.array([width_px + 4 * pad_px, text_px + 2 * pad_px])
    corner = pixel + np.array([2 * pad_px if to_the_right else -2 * pad_px - size_px[0], -size_px[1] // 2])
    box = np.array([corner, corner + size_px])
    if any((box[0] < other[1]).all() and (other[0] < box[1]).all() for other in taken):
        return
    taken.append(box)
    (left, top), (right, bottom) = box.tolist()
    cv2.rectangle(image, (left, top), (right, bottom), _DARK, cv2.FILLED)
    cv2.putText(image, text, (left + pad_px, bottom - pad_px), _FONT, scale, _WHITE, thickness_px, cv2.LINE_AA)
    degree_sign = right - 2 * pad_px, top + 3 * pad_px // 2
    cv2.circle(image, degree_sign, max(pad_px // 2, 1), _WHITE, 1, cv2.LINE_AA)


def _draw_side_view(image: Image, result: FrameResult) -> None:
    """In the top right corner: the view from a quarter turn to the camera's right, level, with the floor."""
    size_px = max(round(SIDE_SHARE * min(image.shape[:2])), 1)
    T_upright_camera = result.shot.T_upright_camera
    hips_m = result.rows["keypoints3d"][:, KEYPOINT_HIPS].mean(1) @ T_upright_camera[:3, :3].T + T_upright_camera[:3, 3]
    away = unit((hips_m[0] - T_upright_camera[:3, 3]) * (1, 0, 1))
    down = np.array([0, -1.0, 0])
    # It rises only when the person would leave it, so that jumps and squats show against the floor.
    level_m = np.clip(
        SIDE_SPAN_M * (0.5 - _FLOOR_SHARE), hips_m[0, 1] - SIDE_SPAN_M / 6, hips_m[0, 1] + SIDE_SPAN_M / 2
    )
    T_side_upright = np.eye(4)
    T_side_upright[:3, :3] = away, down, np.cross(away, down)
    T_side_upright[:3, 3] = (0, 0, SIDE_DISTANCE_M) - T_side_upright[:3, :3] @ (hips_m[0, 0], level_m, hips_m[0, 2])

    view = np.full((size_px, size_px, 3), _DARK, np.uint8)
    if result.T_world_camera is not None:
        view[max(round(size_px * (0.5 + level_m / SIDE_SPAN_M)), 0) :] = _FLOOR
    is_near = np.linalg.norm(hips_m - hips_m[0], axis=1) < SIDE_NEIGHBOURS_M
    people = [Person.from_row(row, result.body) for row in result.rows[is_near]]
    camera = Camera.from_focal(size_px * SIDE_DISTANCE_M / SIDE_SPAN_M, (size_px, size_px))
    draw_meshes(view, camera, [lit_mesh(_moved(person, T_side_upright @ T_upright_camera)) for person in people])
    image[:size_px, -size_px:] = view


def _moved(person: Person, T_new_old: Array) -> Person:
    """With `pose` and `transl` in another frame."""
    pose = person.pose.copy()
    pose[:1] = matrix_to_rotvec(T_new_old[:3, :3] @ rotvec_to_matrix(pose[:1]))
    rest_pelvis_m = person.body.rest_joints[0, 0] + person.betas @ person.body.rest_joints[1:, 0]
    transl = T_new_old[:3, :3] @ (person.transl + rest_pelvis_m) + T_new_old[:3, 3] - rest_pelvis_m
    return replace(person, pose=pose, transl=transl.astype(person.transl.dtype))


def _pixels(points_px: Array) -> Array:
    return np.asarray(points_px.clip(-_FAR_PX, _FAR_PX).round(), np.int32)


def _size_px(row: Array, image: Image) -> float:
    return float(min((row["box"][2:] - row["box"][:2]).max(), max(image.shape[:2])))

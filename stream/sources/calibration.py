"""Reading a camera's calibration: OpenCV's or ROS's YAML, JSON, or Pose2Sim's TOML."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ...scene.arrays import Array
from ...scene.camera import Camera
from ...scene.errors import LivemeshError

MAX_BYTES = 4_000_000

# Keys are compared in lower case, without spaces, hyphens or underscores.
_MATRIX = ("k", "cameramatrix", "matrix", "intrinsicmatrix", "intrinsics", "mtx")
_DISTORTION = ("d", "dist", "distortion", "distortions", "distortioncoefficients", "distcoeffs", "distcoeff")
_SIZE = ("size", "imagesize", "resolution")


def read_calibration(path: Path, source_name: str) -> Camera:
    """A file with several cameras gives the one named like the source. The size is (0, 0) if the file has none."""
    if path.stat().st_size > MAX_BYTES:
        raise LivemeshError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a calibration")
    try:
        return _camera(_entry(_parse(path), source_name))
    except (ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise LivemeshError(f"cannot use the calibration {path}: {' '.join(str(error).split())}") from error


def _parse(path: Path) -> Any:
    text = path.read_text(encoding="utf-8-sig")
    match path.suffix.lower():
        case ".toml":
            return tomllib.loads(text)
        case ".json":
            return json.loads(text)
        case _:  # The base loader builds only strings, lists and dictionaries, whatever the tags ask for.
            return yaml.load(re.sub(r"(?m)^%YAML.*", "", text), yaml.BaseLoader)


def _entry(document: Any, source_name: str) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise ValueError("it holds no named values")
    tables = {"": document} | {str(key): value for key, value in document.items() if isinstance(value, dict)}
    plain = {name: {re.sub(r"[ _-]", "", str(k)).lower(): v for k, v in t.items()} for name, t in tables.items()}
    cameras = {name: table for name, table in plain.items() if "fx" in table or table.keys() & _MATRIX}
    if not cameras:
        raise ValueError("it has no camera matrix (`camera_matrix`, `K` or `matrix`) and no `fx`")
    if len(cameras) > 1:
        named = {name: table for name, table in cameras.items() if source_name in (name, table.get("name"))}
        if len(named) != 1:
            raise ValueError(f"it holds several cameras ({', '.join(cameras)}) and none is named {source_name}")
        cameras = named
    return next(iter(cameras.values()))


def _camera(entry: dict[str, Any]) -> Camera:
    def first(*keys: str) -> Array:
        value: Any = next((entry[key] for key in keys if entry.get(key) is not None), [])
        value = value.get("data", []) if isinstance(value, dict) else value
        if isinstance(value, list) and any(
            isinstance(item, list) for row in value if isinstance(row, list) for item in row
        ):
            raise ValueError(f"`{keys[0]}` is nested too deeply")
        return np.array(value, float).ravel()

    if "fx" in entry:
        K = np.concatenate([first("fx"), [0], first("cx"), [0], first("fy"), first("cy"), [0, 0, 1]])
    else:
        K = first(*_MATRIX)
    if K.size != 9 or not np.isfinite(K).all() or K[[3, 6, 7, 8]].tolist() != [0, 0, 0, 1] or K[[0, 2, 4, 5]].min() < 1:
        raise ValueError("the camera matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], in pixels")
    distortion = first(*_DISTORTION)
    if not distortion.size:
        distortion = np.array([first(key).sum() for key in ("k1", "k2", "p1", "p2", "k3")])
    model = str(entry.get("distortionmodel", "")).lower()
    fisheye = str(entry.get("fisheye", entry.get("fisheyemodel"))).lower() in ("true", "1")
    if fisheye or model in ("fisheye", "equidistant") or distortion[5:].any() or not np.isfinite(distortion).all():
        raise ValueError("only the distortion k1, k2, p1, p2, k3 is supported, not fisheye or rational models")
    size = np.concatenate([first("imagewidth", "width", "w"), first("imageheight", "height", "h")])
    size = size if size.size else first(*_SIZE)
    if size.size and (size.size != 2 or not ((size >= 1) & (size < 1e6)).all()):
        raise ValueError("the picture's size must be a width and a height in pixels")
    width, height = size.astype(int).tolist() or (0, 0)
    return Camera(K.reshape(3, 3), (width, height), np.pad(distortion, (0, 5))[:5])

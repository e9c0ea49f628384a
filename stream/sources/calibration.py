"""Reading a camera's calibration, as OpenCV, ROS, Kalibr, Pose2Sim or Caliscope write it."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from ...scene.arrays import Array
from ...scene.camera import Camera, DistortionModel
from ...scene.errors import LivemeshError

MAX_BYTES = 4_000_000
MAX_TABLES = 10_000
FORMATS = "OpenCV's YAML, XML or JSON, ROS's or Kalibr's YAML, Pose2Sim's or Caliscope's TOML, or JSON with `K` or `fx`"
MAX_TANGENTIAL = 0.2
MAX_RADIAL_CHANGE = 0.6
"""No lens moves a point halfway to the picture's corner by this share of its distance from the middle."""

Table = dict[str, Any]
"""Its keys are in lower case, without spaces, hyphens or underscores."""

_MATRIX = re.compile(r"k|(camera|intrinsics?)?(matrix|mtx)|intrinsics?|cammatrix")
_HEADING = "_heading"
"""Where a camera's table keeps its own key. No key of the file's can be the same."""
_FOCAL_AND_CENTRE = "fx", "fy", "cx", "cy"
_DISTORTION = re.compile(
    r"d|kc|(lens)?dist(ortions?)?(coef+s?|coefficients?|params|parameters|vector)?|coef+(icient)?s"
)
_COEFFICIENT = re.compile(r"[kps]\d|tau[xy]")
_LIKE_DISTORTION = re.compile(r"dist(?!ance)|radial|tangential|coef|^d\d$|^d\.")
_NOT_COEFFICIENTS = re.compile(r"model|type|err|std|deviation|flag|fix|zero|use")
_LENS_TABLE = re.compile(rf"{_DISTORTION.pattern}|{_MATRIX.pattern}|image(size)?|size|resolution|lens")
_PINHOLE_MODELS = re.compile(
    r"|none|pinhole|perspective|standard|opencv|plumbbob|radtan|radial(tangential)?|brown(conrady)?|rationalpolynomial"
)
_FISHEYE_MODELS = re.compile(r"(opencv|pinhole)?(fisheye|equi|equidistant)|kannalabrandt[48]?|kb4")
_CAMERA_NUMBER = re.compile(r"(?:^|cam|camera|port)[ _.-]*0*(\d+)(?!\d)", re.I)


def read_calibration(path: Path, source_name: str) -> Camera:
    """A file with several cameras gives the one named like the source. The size is (0, 0) if the file has none."""
    if path.stat().st_size > MAX_BYTES:
        raise LivemeshError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a calibration")
    try:
        cameras = _cameras(_parse(path))
    except (ValueError, RecursionError, yaml.YAMLError, ElementTree.ParseError) as error:
        cause = "it is not text in UTF-8" if isinstance(error, UnicodeError) else " ".join(str(error).split())
        raise LivemeshError(f"cannot read the calibration {path}: {cause}; the formats are {FORMATS}") from error
    try:
        return _camera(_chosen(cameras, source_name))
    except ValueError as error:
        raise LivemeshError(f"cannot use the calibration {path}: {error}") from error


def _parse(path: Path) -> Any:
    if path.suffix.lower() == ".xml":
        return _from_xml(ElementTree.parse(path).getroot())
    text = path.read_text(encoding="utf-8-sig")
    match path.suffix.lower():
        case ".toml":
            return tomllib.loads(text)
        case ".json":
            return json.loads(text)
        case _:  # The base loader builds only strings, lists and dictionaries, whatever the tags ask for.
            return yaml.load(re.sub(r"(?m)^%YAML.*", "", text), yaml.BaseLoader)


def _from_xml(element: ElementTree.Element) -> Any:
    if len(element):
        return {child.tag: _from_xml(child) for child in element}
    words = [word.strip('"') for word in (element.text or "").split()]
    return words[0] if len(words) == 1 else words


def _plain(word: object) -> str:
    return re.sub(r"[ _-]", "", str(word)).lower()


def _cameras(document: Any) -> dict[str, Table]:
    """Each table that has a camera matrix, by its name, with the values of the tables around it."""
    if not isinstance(document, dict | list):
        raise ValueError("it holds no named values")
    cameras: dict[str, Table] = {}
    waiting: list[tuple[str, Any, Table]] = [("", document, {})]
    for name, value, around in waiting:
        if len(waiting) > MAX_TABLES:
            raise ValueError(f"it has over {MAX_TABLES} tables")
        items = dict(enumerate(value)) if isinstance(value, list) else value
        own = _lens_values(items) if isinstance(value, dict) else {}
        if "fx" in own or any(map(_MATRIX.fullmatch, own)):
            label = own.get("name", own.get("cameraname"))
            cameras[label if isinstance(label, str) and label not in cameras else name] = (
                around | own | {_HEADING: name}
            )
            continue
        for key, inner in items.items():
            if isinstance(inner, dict) or (isinstance(inner, list) and inner and isinstance(inner[0], dict)):
                waiting.append((f"{name}.{key}".lstrip("."), inner, around | own))
    if not cameras:
        raise ValueError("it has no camera matrix")
    return cameras


def _lens_values(table: dict[Any, Any]) -> Table:
    """A table's values, with those of inner tables such as `distortion` and `intrinsics` among them."""
    values: Table = {}
    for key, value in ((_plain(key), value) for key, value in table.items() if value is not None):
        if isinstance(value, dict) and _LENS_TABLE.fullmatch(key):
            inner = {_plain(name): each for name, each in value.items()}
            renamed = dict.fromkeys(("data", "values", "params"), key) | dict.fromkeys(("model", "type"), f"{key}model")
            if _DISTORTION.fullmatch(key):  # What is not understood there must still look like distortion.
                known = (name for name in inner if _DISTORTION.fullmatch(name) or _COEFFICIENT.fullmatch(name))
                renamed = {name: f"{key}.{name}" for name in inner.keys() - {"rows", "cols", *known}} | renamed
            values |= {renamed.get(name, name): each for name, each in inner.items()}
        else:
            values[key] = value
    return values


def _chosen(cameras: dict[str, Table], source_name: str) -> Table:
    """The only camera; or the one with the source's name; or with its number, as `cam_2` and `cameras.2` have."""

    def number(name: str) -> str | None:
        found = _CAMERA_NUMBER.search(name.replace("cameras", "cam"))
        return found[1] if found else None

    named = [name for name in cameras if _plain(source_name) in (_plain(name), _plain(name.rpartition(".")[2]))]
    wanted = number(source_name) if not source_name[:1].isdigit() else None
    numbered = [name for name in cameras if wanted and number(name) == wanted]
    headed = [name for name, table in cameras.items() if table[_HEADING] == source_name]
    for names in (list(cameras), named, numbered, headed):
        if len(names) == 1:
            return cameras[names[0]]
    raise ValueError(f"it holds several cameras ({', '.join(cameras)}) and none is named like the video, {source_name}")


def _numbers(table: Table, *keys: str) -> Array:
    """The value of the first key that is there, flattened. It is empty if none is."""
    key = next((key for key in keys if key in table), "")
    value = table.get(key, [])
    value = value.get("data", value) if isinstance(value, dict) else value
    rows = value if isinstance(value, list) else [value]
    if len(rows) > 14 or any(isinstance(row, list) and len(row) > 14 for row in rows):
        raise ValueError(f"`{key}` has too many numbers")
    try:
        numbers = np.array([float(item) for row in rows for item in (row if isinstance(row, list) else [row])])
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"`{key}` must be numbers, with a point for the decimals, such as 0.127") from None
    if not np.isfinite(numbers).all():
        raise ValueError(f"`{key}` has a value that is not a number")
    return numbers


def _camera(table: Table) -> Camera:
    size = np.concatenate([_numbers(table, "imagewidth", "width", "w"), _numbers(table, "imageheight", "height", "h")])
    size = size if size.size else _numbers(table, "imagesize", "resolution", "size")
    if size.size and (size.size != 2 or not ((size >= 1) & (size < 1e6)).all()):
        raise ValueError("the picture's size must be a width and a height in pixels")
    width, height = size.astype(int).tolist() or (0, 0)
    K = _matrix(table)
    if width and (K[:2, 2] >= size).any():
        raise ValueError(f"the principal point ({K[0, 2]:g}, {K[1, 2]:g}) is outside the {width} x {height} picture")
    model = _model(table)
    distortion = _distortion(table, model)
    _check_distortion(K, distortion, model)
    return Camera(K, (width, height), distortion, model)


def _matrix(table: Table) -> Array:
    if "fx" in table:
        values = np.concatenate([_numbers(table, key) for key in _FOCAL_AND_CENTRE])
    else:
        values = _numbers(table, *sorted(filter(_MATRIX.fullmatch, table), key=lambda key: key == "matrix"))
    if values.size == 4:
        fx, fy, cx, cy = values
        values = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1])
    if values.size != 9 or values[[3, 6, 7, 8]].tolist() != [0, 0, 0, 1] or values[[0, 2, 4, 5]].min() < 1:
        raise ValueError("the camera matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], in pixels")
    if not 0.4 < values[0] / values[4] < 2.5:
        raise ValueError(f"no lens has the focal lengths fx = {values[0]:g} and fy = {values[4]:g}")
    return values.reshape(3, 3)


def _model(table: Table) -> DistortionModel:
    names = [
        _plain(value) for key, value in table.items() if re.fullmatch(r"(d|dist\w*|lens)(model|type)|modeltype", key)
    ]
    if unknown := [
        name for name in names if not _PINHOLE_MODELS.fullmatch(name) and not _FISHEYE_MODELS.fullmatch(name)
    ]:
        raise ValueError(f"its distortion model, {unknown[0]}, is neither OpenCV's usual one nor its fisheye")
    # These may also name the camera's make.
    names += [_plain(table.get(key, "")) for key in ("cameramodel", "model", "intrinsicsmodel")]
    if other := {"omni", "ds", "eucm", "ucm", "mei", "doublesphere"}.intersection(names):
        raise ValueError(f"its camera model, {min(other)}, is neither a pinhole nor OpenCV's fisheye")
    is_flagged = any(_plain(value) in ("true", "1", "yes") for key, value in table.items() if "fisheye" in key)
    return "fisheye" if is_flagged or any(map(_FISHEYE_MODELS.fullmatch, names)) else "opencv"


def _distortion(table: Table, model: DistortionModel) -> Array:
    """Five coefficients. Whatever looks like distortion is either read or refused."""
    order = ("k1", "k2", "k3", "k4") if model == "fisheye" else ("k1", "k2", "p1", "p2", "k3")
    lists = [key for key in table if _DISTORTION.fullmatch(key)]
    for key, value in table.items():
        is_unread = key not in (*lists, *order) and not _NOT_COEFFICIENTS.search(key)
        if is_unread and (_COEFFICIENT.fullmatch(key) or _LIKE_DISTORTION.search(key)) and _holds_numbers(value):
            raise ValueError(f"`{key}` is not understood; give `distortion` as [{', '.join(order)}]")
    stated = [_numbers(table, key) for key in lists] + [np.array([_numbers(table, key).sum() for key in order])]
    stated = [np.trim_zeros(values, "b") for values in stated if values.any()]
    if any(not np.array_equal(values, stated[0]) for values in stated):
        raise ValueError("it gives the distortion more than once, with different values")
    distortion = stated[0] if stated else np.zeros(0)
    if len(distortion) > len(order):
        causes = "a rational model is not supported, and decimals need a point"
        raise ValueError(f"the distortion has {len(distortion)} values, not {', '.join(order)}: {causes}")
    return np.pad(distortion, (0, 5 - len(distortion)))


def _holds_numbers(value: Any) -> bool:
    """Others than 0."""
    try:
        return bool(not isinstance(value, bool) and _numbers({"": value}, "").any())
    except ValueError:
        return isinstance(value, dict | list)


def _check_distortion(K: Array, distortion: Array, model: DistortionModel) -> None:
    radial = distortion[:4] if model == "fisheye" else distortion[[0, 1, 4]]
    radius = min(np.hypot(*(K[:2, 2] / K.diagonal()[:2])) / 2, 0.7)
    is_skewed = model == "opencv" and abs(distortion[2:4]).max() > MAX_TANGENTIAL
    is_split = distortion.any() and not (distortion % 1).any()  # As 0,127 is by its comma.
    if is_skewed or is_split or abs(np.polyval([*radial[::-1], 0], radius**2)) > MAX_RADIAL_CHANGE:
        values = ", ".join(f"{value:g}" for value in distortion)
        raise ValueError(f"no lens has the distortion [{values}]; decimals need a point, as in 0.127")

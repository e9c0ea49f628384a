"""Every file that livemesh fetches or ships, with its origin and licence."""

from dataclasses import dataclass
from pathlib import Path

from ..scene.body import OPEN_BODY_PATH
from ..scene.face.shapes import OPEN_FACE_PATH


@dataclass(frozen=True)
class Download:
    """A file inside a wheel on PyPI, or inside an npm package if the requirement starts with @."""

    requirement: str
    member: str
    sha256: str
    licence: str
    purpose: str
    url: str = ""
    """The publisher's own copy of a file in an npm package, for a machine with no npm."""

    @property
    def name(self) -> str:
        return self.member.rpartition("/")[2]


@dataclass(frozen=True)
class Shipped:
    """A file that is installed with livemesh."""

    path: Path
    licence: str
    purpose: str


_MEDIAPIPE = "mediapipe==0.10.21"
_GOOGLE = "Apache-2.0, Google"
_OURS = "Apache-2.0, trained on CMU motion capture"
_WEIGHTS = Path(__file__).parent / "weights"

DETECTOR = Download(
    _MEDIAPIPE,
    "mediapipe/modules/pose_detection/pose_detection.tflite",
    "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c",
    _GOOGLE,
    "finds people",
)
LANDMARKER = Download(
    _MEDIAPIPE,
    "mediapipe/modules/pose_landmark/pose_landmark_full.tflite",
    "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
    _GOOGLE,
    "33 landmarks on a person",
)
HEAVY_LANDMARKER = Download(
    "@mediapipe/pose@0.5.1675469404",
    "package/pose_landmark_heavy.tflite",
    "59e42d71bcd44cbdbabc419f0ff76686595fd265419566bd4009ef703ea8e1fe",
    _GOOGLE,
    "landmarks for --quality best",
    "https://storage.googleapis.com/mediapipe-assets/pose_landmark_heavy.tflite?generation=1661875897944151",
)
HAND = Download(
    _MEDIAPIPE,
    "mediapipe/modules/hand_landmark/hand_landmark_full.tflite",
    "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3",
    _GOOGLE,
    "21 landmarks on a hand",
)
FACE = Download(
    _MEDIAPIPE,
    "mediapipe/modules/face_landmark/face_landmark.tflite",
    "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
    _GOOGLE,
    "468 landmarks on a face",
)
IRIS = Download(
    _MEDIAPIPE,
    "mediapipe/modules/iris_landmark/iris_landmark.tflite",
    "d1744d2a09c25f501d39eba4faff47e53ecca8852c5ce19bce8eeac39357521f",
    _GOOGLE,
    "the lids and iris of an eye",
)
DEMO_CLIP = Download(
    "sports2d==0.8.34",
    "Sports2D/Demo/demo.mp4",
    "d9a66417185647b112304b57093f0c180f37a768e6a14daca75ca541f3b78039",
    "BSD-3-Clause, David Pagnon",
    "the demo's clip",
)
DOWNLOADS = (DETECTOR, LANDMARKER, HAND, FACE, IRIS, DEMO_CLIP)
OPTIONAL_DOWNLOADS = (HEAVY_LANDMARKER,)
"""The files that are fetched only when asked for."""

LIFTER = Shipped(_WEIGHTS / "lifter.onnx", _OURS, "a 3D skeleton, from what the head saw over time")
HEAD = Shipped(_WEIGHTS / "head.onnx", _OURS, "landmarks to shape, and to features for the lifter")
BUILD = Shipped(_WEIGHTS / "build.onnx", _OURS, "landmarks and a silhouette to shape")
HUMANFOV = Shipped(_WEIGHTS / "humanfov.onnx", "Apache-2.0, from timm's ResNet-18", "a picture's field of view")
OPEN_BODY = Shipped(OPEN_BODY_PATH, "Apache-2.0, NAVER (Anny); CC0, MakeHuman", "the open body")
OPEN_FACE = Shipped(OPEN_FACE_PATH, "CC0, MakeHuman's community, by way of Anny", "the open body's expressions")
EXPRESSION = Shipped(_WEIGHTS / "expression.npz", "Apache-2.0, fitted to rendered faces", "landmarks to an expression")
SHIPPED = (LIFTER, HEAD, BUILD, HUMANFOV, EXPRESSION, OPEN_BODY, OPEN_FACE)

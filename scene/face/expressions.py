"""An expression is a weight from 0 to 1 for each of ARKit's 52 shapes. Left is the person's own left."""

import math

import numpy as np

from ..arrays import Array

_SINGLE = (
    *("browInnerUp", "cheekPuff", "jawForward", "jawOpen", "mouthClose", "mouthFunnel", "mouthPucker"),
    *("mouthRollLower", "mouthRollUpper", "mouthShrugLower", "mouthShrugUpper", "tongueOut"),
)
_PAIRED = (
    *("browDown", "browOuterUp", "cheekSquint", "eyeBlink", "eyeLookDown", "eyeLookIn", "eyeLookOut", "eyeLookUp"),
    *("eyeSquint", "eyeWide", "jaw", "mouth", "mouthDimple", "mouthFrown", "mouthLowerDown", "mouthPress"),
    *("mouthSmile", "mouthStretch", "mouthUpperUp", "noseSneer"),
)
EXPRESSIONS = tuple(sorted([*_SINGLE, *(shape + side for shape in _PAIRED for side in ("Left", "Right"))]))

FULL_GAZE_RAD = math.radians(30)
"""How far an eye has turned when one of its `eyeLook` weights is 1."""


def pair(shape: str) -> list[int]:
    """Where a shape's left and right stand in `EXPRESSIONS`."""
    return [EXPRESSIONS.index(shape + side) for side in ("Left", "Right")]


def gaze(expression: Array) -> Array:
    """(..., 52) to (..., 2): how far both eyes look to the person's left, and down, each from -1 to 1."""
    outwards = expression[..., pair("eyeLookOut")] - expression[..., pair("eyeLookIn")]
    down = expression[..., pair("eyeLookDown")] - expression[..., pair("eyeLookUp")]
    return np.stack([(outwards[..., 0] - outwards[..., 1]) / 2, down.mean(-1)], -1)

"""CMU's skeletons have their ankles too far back. Left so, everyone in training would be falling forwards.

Standing, nearly every subject's shins slope by 12 to 23 degrees, and on our body their centre of mass is 7 cm ahead of
the middle of their feet. One turn of the shins puts both right. In a deep squat they balance as they are.
"""

import numpy as np

from ....scene.arrays import Array
from ....scene.rotations import matrix_to_rotvec, rotvec_to_matrix
from ....scene.skeleton import indices
from ..mocap import CAPTURED, X, turn

SHIN_BIAS_RAD = 0.21
_FADING_RAD = 1.2, 2.3
"""The flexions of the knee between which the bias fades."""
_STRAIGHTEST_PERCENTILE = 3
_HIPS, _KNEES, _ANKLES = (indices(CAPTURED, joint) for joint in ("hip", "knee", "ankle"))


def with_true_shins(captured: Array) -> Array:
    """One clip's (frames, 17, 3) rotation vectors. What a knee cannot give without bending backwards, its hip does.
    The feet keep their slope."""
    rotvecs = captured.astype(np.float32)
    flexion_rad = rotvecs[:, _KNEES, 0]
    shares = np.interp(flexion_rad, _FADING_RAD, (1, 0))
    at_knee_rad = shares * np.percentile(flexion_rad, _STRAIGHTEST_PERCENTILE, axis=0).clip(0, SHIN_BIAS_RAD)
    rotvecs[:, _KNEES, 0] = (flexion_rad - at_knee_rad).clip(0)
    at_hip_rad = (shares * SHIN_BIAS_RAD - at_knee_rad) / 2  # It has twice the lever.
    rotvecs[:, _HIPS] = matrix_to_rotvec(rotvec_to_matrix(rotvecs[:, _HIPS]) @ turn(X, -at_hip_rad))
    rotvecs[:, _ANKLES] = matrix_to_rotvec(turn(X, at_knee_rad + at_hip_rad) @ rotvec_to_matrix(rotvecs[:, _ANKLES]))
    return rotvecs

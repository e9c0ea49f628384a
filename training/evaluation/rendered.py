"""An engine on rendered clips whose shapes it is given, before any smoothing."""

from typing import NamedTuple

import numpy as np

from ...engines.engine import Engine, Evidence
from ...engines.open import memory
from ...engines.open.lifter import Lifted
from ...scene.arrays import Array
from ...scene.skeleton import KEYPOINT_HIPS
from ..data.clips.examples import SHOWN, Examples
from ..data.clips.render import CLIP_ROWS


class Trial(NamedTuple):
    true: Array
    found: Array
    """(n, 17, 3) keypoints about their hips. A child's truth is an adult in the same pose."""
    lifted: Lifted

    @classmethod
    def of(cls, engine: Engine, examples: Examples, shown: str) -> "Trial":
        """`shown` is one of `examples.SHOWN`."""
        body = engine.body
        view, lags_s = examples.shown(np.full(len(examples.betas), SHOWN.index(shown)))
        glance = engine.head(view)
        notes = memory.turned(glance.notes, view.R_camera_view).reshape(-1, CLIP_ROWS, *memory.NOTES)
        recalled = memory.recalled(lags_s, notes, view.R_camera_view.reshape(-1, CLIP_ROWS, 3, 3))
        betas = np.pad(examples.betas[:, :-1], ((0, 0), (0, 1)))
        lifted = engine.lifter(glance, body.bone_lengths_m(betas), recalled.reshape(len(betas), -1))
        bodies = engine.fit(Evidence(examples.rays, view, glance, np.empty(0), []), lifted, betas)
        both = (body.points(body.keypoints, *each) for each in ((examples.rotations, betas, examples.transl), bodies))
        true, found = (points - points[:, KEYPOINT_HIPS].mean(1, keepdims=True) for points in both)
        return cls(true, found, lifted)

    @property
    def errors_m(self) -> Array:
        return np.asarray(np.linalg.norm(self.found - self.true, axis=2))

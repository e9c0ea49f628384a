"""A body of SMPL's size, for timing the official engine without SMPL's files."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...scene.body import BodyModel


def smpl_sized(body: BodyModel) -> BodyModel:
    """The first 10 betas and 24 joints; the vertices of later joints go with the nearest of those above them."""
    owners = np.arange(len(body.parents), dtype=np.int32)
    for joint in owners[24:]:
        owners[joint] = owners[body.parents[joint]]
    skeleton: dict[str, Any] = {"rest_joints": body.rest_joints[:11, :24], "parents": body.parents[:24]}
    return replace(body, shape_dirs=body.shape_dirs[:10], skin_joints=owners[body.skin_joints], **skeleton)

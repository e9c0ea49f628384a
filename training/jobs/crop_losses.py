"""CameraHMR's and DenseKP's published losses, and the differentiable body that the first needs."""

import math

import torch
from torch import Tensor, nn

from ...scene.body import BodyModel, PointSet
from ..body.rig import PELVIS

WEIGHTS = (0.05, 0.05, 0.0005, 0.001, 0.001, 0.001)
"""The weight of each of `camerahmr_terms`."""

_MIN_DEVIATION = 1e-6
_DENSEKP_WEIGHT = 60
_SQUARED_ERROR_GAIN = 1000


class PosedPoints(nn.Module):
    """`BodyModel.points` without the translation, in torch. Joints beyond those given stay at rest."""

    def __init__(self, body: BodyModel, points: PointSet, turning: int) -> None:
        super().__init__()
        self._parents = body.parents.tolist()
        self._turning = turning
        self._count = int(points.point[-1]) + 1
        self.point, self.joint = (nn.Buffer(torch.tensor(part).long()) for part in points[:2])
        self.weight, self.lever, self.rest_joints = (
            nn.Buffer(torch.tensor(part).float()) for part in (*points[2:], body.rest_joints)
        )

    def forward(self, rotations: Tensor, betas: Tensor) -> Tensor:
        amounts = nn.functional.pad(betas, (1, 0), value=1.0)
        rest = torch.einsum("nb,bji->jni", amounts, self.rest_joints)
        turns = rotations.unbind(1)
        orientations = [rotations[:, 0]]
        positions = [rest[0]]
        for joint, bone in enumerate((rest[1:] - rest[self._parents[1:]])[..., None], 1):
            above = orientations[self._parents[joint]]
            positions.append(positions[self._parents[joint]] + (above @ bone)[..., 0])
            orientations.append(above @ turns[joint] if joint < self._turning else above)
        bends = (rotations[:, 1:] - torch.eye(3, device=betas.device)).flatten(1)
        levers = torch.einsum("nb,tbi->tni", torch.cat([amounts, bends], 1)[:, : self.lever.shape[1]], self.lever)
        terms = (torch.stack(orientations)[self.joint] * levers[:, :, None]).sum(3)
        terms = terms + self.weight[:, None, None] * torch.stack(positions)[self.joint]
        return terms.new_zeros(self._count, len(betas), 3).index_add(0, self.point, terms).transpose(0, 1)


def camerahmr_terms(found: tuple[Tensor, ...], true: tuple[Tensor, ...]) -> Tensor:
    """Sums for 3D joints, 2D joints, vertices, orientation, pose and shape.

    Each side is its 3D joints, 2D joints in the box, vertices, rotations and betas. True 2D joints end in a confidence.
    """
    joints, _, vertices, rotations, betas = (a - b[..., : a.shape[-1]] for a, b in zip(found, true, strict=True))
    errors = (
        (joints - joints[:, PELVIS, None]).abs(),
        (found[1] - true[1][..., :2]).abs() * true[1][..., 2:],
        vertices.abs(),
        *(error.square() for error in (rotations[:, 0], rotations[:, 1:], betas)),
    )
    return torch.stack([error.sum() for error in errors])


def densekp_loss(found: Tensor, true: Tensor) -> Tensor:
    """A Gaussian negative log likelihood. Each found point is x, y and the logarithm of its deviation."""
    squares = (found[..., :2] - true).square().sum(2)
    log_deviations = found[..., 2].clamp(math.log(_MIN_DEVIATION))
    return (
        _DENSEKP_WEIGHT * (_SQUARED_ERROR_GAIN * squares / (2 * (2 * log_deviations).exp()) + 2 * log_deviations).mean()
    )

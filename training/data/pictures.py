"""Pictures of rendered people with exact labels, in CameraHMR's format."""

from pathlib import Path

import numpy as np
import PIL.Image
from tqdm import tqdm

from ..body.rig import open_rig
from .labels import to_pixels, write_labels
from .mocap import Mocap
from .scenes import stage
from .studio import Shoot, Studio

_BOX_MARGIN = 1.1


def render_pictures(folder: Path, mocap: Mocap, backgrounds: Path, count: int, rng: np.random.Generator) -> None:
    """Write pictures of whole bodies, and their labels. Each is cut from a wider one, so its lens is off centre."""
    rig = open_rig()
    staged = stage(rig.body, mocap, 2 * count + 20, rng)
    staged = staged[~staged.close_up][:count]
    names = [f"{row:07}.jpg" for row in range(len(staged))]
    K = np.empty((len(staged), 3, 3))
    studio = Studio(rig.body, backgrounds)
    for row in tqdm(range(len(staged)), unit="picture", disable=None):
        shoot = Shoot(studio, staged[row : row + 1], rng)
        image, _, corner_px, scale = shoot.picture(0, shoot.true_regions[0])
        PIL.Image.fromarray(image).save(folder / names[row], quality=90)
        K[row] = staged.camera(row).K * [[scale], [scale], [1]]
        K[row, :2, 2] -= corner_px
    bodies = staged.rotations, staged.betas, staged.transl
    surface_px = to_pixels(rig.body.points(rig.dense, *bodies), K)
    low = surface_px.min(1)
    high = surface_px.max(1)
    box_px = np.column_stack([(low + high) / 2, _BOX_MARGIN * (high - low).max(1)])
    write_labels(folder / "labels.npz", rig, names, box_px, K, bodies)

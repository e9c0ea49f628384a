"""OBJ and PLY: a mesh for each person in each frame."""

import errno
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from trimesh import Trimesh

from ..clip import Clip


def _write_meshes(suffix: str, clip: Clip, folder: Path, on_mesh: Callable[[], object]) -> None:
    left = len(clip.motion.rows)
    for person in clip.people():
        for n, row in enumerate(person.rows):
            vertices = clip.body.vertices(row["pose"], row["betas"], row["transl"])
            path = folder / f"{person.name}_{row['frame']:06}.{suffix}"
            Trimesh(vertices, clip.body.faces, process=False).export(path)
            left -= 1
            if n == 0 and (needed := path.stat().st_size * left) > shutil.disk_usage(folder).free:
                raise OSError(errno.ENOSPC, f"the {suffix} files need {needed / 1e9:.1f} GB, more than is free")
            on_mesh()


write_obj = partial(_write_meshes, "obj")
write_ply = partial(_write_meshes, "ply")

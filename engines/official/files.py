"""The official files: where users get them, and where the store keeps what is taken from them."""

from dataclasses import dataclass
from pathlib import Path

from ...scene.body import BodyModel
from ..backends.requirements import Lack, missing_packages
from ..store import ModelStore

LICENCE = "non-commercial; see its site"
_CAMERAHMR_SITE = "https://camerahmr.is.tue.mpg.de"


@dataclass(frozen=True)
class Official:
    original: str
    """Its name where it is published."""
    kept_as: str
    purpose: str
    site: str = _CAMERAHMR_SITE

    def path(self, store: ModelStore) -> Path:
        return store.folder / "official" / self.kept_as

    def own_path(self, store: ModelStore) -> Path:
        """Where the user's own version is kept, if they have trained a small one for the open body."""
        return store.folder / "own" / self.kept_as.replace(".pt", ".onnx")


CAMERAHMR = Official("camerahmr_checkpoint_cleaned.ckpt", "camerahmr.pt", "CameraHMR")
CAMERAHMR_SMPLX = Official(
    "bedlam_v1_v2.ckpt", "camerahmr_smplx.pt", "CameraHMR with hands", "https://bedlam2.is.tue.mpg.de"
)
HUMANFOV = Official("cam_model_cleaned.ckpt", "humanfov.pt", "HumanFoV")
DENSEKP = Official("densekp.ckpt", "densekp.pt", "DenseKP")
SMPL = Official("SMPL_NEUTRAL.pkl", "smpl.npz", "the SMPL body")
SMPLX = Official("smplx_lockedhead_20230207.zip", "smplx.npz", "the SMPL-X body", "https://smpl-x.is.tue.mpg.de")
DENSE_VERTICES = Official("train-eval-utils.zip", "dense_vertices.npy", "DenseKP's places on SMPL")
MEANS = Official("smpl_mean_params.npz", "means.npz", "means, if CameraHMR lacks them")
FILES = (CAMERAHMR, HUMANFOV, SMPL, DENSEKP, DENSE_VERTICES, CAMERAHMR_SMPLX, SMPLX, MEANS)

ENGINES = {"camerahmr": (CAMERAHMR, SMPL), "camerahmr-smplx": (CAMERAHMR_SMPLX, SMPLX)}
"""Each engine's network and body."""


def runs_own(store: ModelStore, engine: str) -> bool:
    """Whether the user has trained their own network for this engine, which then takes the official one's place."""
    return engine == "camerahmr" and CAMERAHMR.own_path(store).is_file()


def engine_lacks(store: ModelStore, engine: str, refine: bool = False) -> list[Lack]:
    if runs_own(store, engine):
        densekp = Lack(
            "a DenseKP for the open body", "run `livemesh train densekp`, then `livemesh models import PATH`"
        )
        lacking = refine and not DENSEKP.own_path(store).is_file()
        return ([densekp] if lacking else []) + missing_packages("camerahmr", "torch")
    wanted = (*ENGINES[engine], HUMANFOV, *((DENSEKP, DENSE_VERTICES) if refine else ()))
    missing = [file for file in wanted if not file.path(store).is_file()]
    lacks = [
        Lack(
            ", ".join(file.original for file in missing if file.site == site),
            f"register at {site}, download, then run `livemesh models import PATH`",
        )
        for site in dict.fromkeys(file.site for file in missing)
    ]
    return lacks + missing_packages("camerahmr", "torch", "onnx")


def imported_bodies(store: ModelStore) -> list[BodyModel]:
    """The body models that the user has imported, for `Motion.load`."""
    return [BodyModel.load(file.path(store)) for file in (SMPL, SMPLX) if file.path(store).is_file()]

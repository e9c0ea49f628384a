"""A ViTPose network that `transformers` can load, whose keypoints outvote the landmark network's."""

import os
import threading
from collections.abc import Sequence
from functools import cache

import numpy as np

from ...scene.arrays import Array, Image
from ...scene.errors import LivemeshError
from ...scene.skeleton import KEYPOINT_LANDMARKS, KEYPOINTS, LANDMARKS, as_landmarks, indices, mirror_order
from .landmarker import DEPTH, PEAK, PIXEL, UNREFINED, VISIBILITY, WORLD, Sighting

SCORES = 0.2, 0.5
"""A keypoint has no vote at the first score, and the whole vote from the second."""

_LEADERS = indices(
    KEYPOINTS,
    *("nose", *["left_eye"] * 3, *["right_eye"] * 3, "ear", "nose", "nose", "shoulder", "elbow"),
    *(*["wrist"] * 4, "hip", "knee", *["ankle"] * 3),
)
"""For each landmark, the keypoint that it moves with."""
_FLIP_MARGIN = 0.7
"""The landmarks are taken to have front for back if their twins are nearer the keypoints by this factor."""


class HubPoseModel:
    def __init__(self, name: str) -> None:
        """`name` is a hub id or a folder. Only safetensors weights are read, and none of the model's code is run."""
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        try:
            import torch
            import transformers

            transformers.logging.set_verbosity_error()
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if config.model_type != "vitpose" or config.num_labels != len(KEYPOINTS):
                raise LivemeshError(f"{name} is not a ViTPose model for COCO's 17 keypoints")
            self._prepare = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            self._model, loading = transformers.VitPoseForPoseEstimation.from_pretrained(
                name, use_safetensors=True, output_loading_info=True
            )
        except ImportError as error:
            raise LivemeshError(
                '--pose-model needs an extra; in the checkout, run: pip install ".[detector]"'
            ) from error
        except (OSError, ValueError) as error:
            raise LivemeshError(f"cannot load the pose model {name}: {str(error).strip().splitlines()[0]}") from error
        if loading["missing_keys"]:
            raise LivemeshError(f"{name} lacks some of its weights")
        self._model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
        self._lock = threading.Lock()

    def __call__(self, image: Image, people: Sequence[Sighting]) -> Array:
        """(people, 17, 3) x, y and score."""
        import torch

        corners = np.array([person.box_px for person in people]).reshape(-1, 2, 2).clip(0, image.shape[1::-1])
        boxes = [np.column_stack([corners[:, 0], (corners[:, 1] - corners[:, 0]).clip(1)]).tolist()]
        with self._lock, torch.inference_mode():
            inputs = self._prepare(images=image, boxes=boxes, return_tensors="pt").to(self._model.device)
            experts = torch.zeros(len(people), dtype=torch.long, device=self._model.device)  # ViTPose++'s for COCO.
            outputs = self._model(**inputs, dataset_index=experts)
            (found,) = self._prepare.post_process_pose_estimation(outputs, boxes=boxes)
        return np.array([np.column_stack([person["keypoints"].numpy(), person["scores"].numpy()]) for person in found])


@cache
def hub_pose_model(name: str) -> HubPoseModel:
    return HubPoseModel(name)


def outvoted(sighting: Sighting, keypoints: Array) -> Sighting:
    """The sighting moved to those of the (17, 3) keypoints that are sure. Face, hands and feet move along."""
    votes = np.interp(np.nan_to_num(keypoints[:, 2]), SCORES, (0, 1)) * np.isfinite(keypoints).all(1)
    pixels = as_landmarks(np.nan_to_num(keypoints[:, :2]), votes > 0)

    def misses_px(landmarks: Array) -> Array:
        return np.asarray(votes[:, None] * (pixels - landmarks[KEYPOINT_LANDMARKS, PIXEL]))

    landmarks = sighting.landmarks.copy()
    twins = landmarks[mirror_order(LANDMARKS)]
    if abs(misses_px(twins)).sum() < _FLIP_MARGIN * abs(misses_px(landmarks)).sum():
        landmarks = twins
        landmarks[:, [DEPTH, WORLD.stop - 1]] *= -1
    moves_px = misses_px(landmarks)[_LEADERS]
    m_per_px = np.sqrt(landmarks[:, WORLD][:, :2].var(0).sum() / (landmarks[:, PIXEL].var(0).sum() + 1e-6))
    landmarks[:, PIXEL] += moves_px
    landmarks[:, WORLD][:, :2] += m_per_px * moves_px
    sureness = votes * np.nan_to_num(keypoints[:, 2]).clip(0, 1)
    for column in VISIBILITY, PEAK:
        landmarks[KEYPOINT_LANDMARKS, column] = np.maximum(landmarks[KEYPOINT_LANDMARKS, column], sureness)
    landmarks[:, UNREFINED] *= 1 - votes[_LEADERS, None]
    return sighting._replace(landmarks=landmarks)

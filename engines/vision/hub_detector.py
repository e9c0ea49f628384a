"""Any object detector that `transformers` can load, as a finder of people."""

import os
import threading
from functools import cache

import numpy as np

from ...scene.errors import LivemeshError
from ...scene.region import Pixels, Region
from ..backends.requirements import gpu_lacks
from .detector import Detection, region_around_box

MIN_SCORE = 0.5


class HubDetector:
    needs_tiles = False

    def __init__(self, name: str) -> None:
        """`name` is a hub id or a folder. Only safetensors weights are read, and none of the model's code is run."""
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        try:
            import transformers

            transformers.logging.set_verbosity_error()
            self._prepare = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            self._model, loading = transformers.AutoModelForObjectDetection.from_pretrained(
                name, trust_remote_code=False, use_safetensors=True, output_loading_info=True
            )
        except ImportError as error:
            raise LivemeshError('--detector needs an extra; in the checkout, run: pip install ".[detector]"') from error
        except (OSError, ValueError, RuntimeError) as error:
            raise LivemeshError(f"cannot load the detector {name}: {str(error).strip().splitlines()[0]}") from error
        labels = self._model.config.id2label
        self._people = {int(n) for n, label in labels.items() if label.lower() in ("person", "pedestrian", "human")}
        if loading["missing_keys"] or not self._people:
            raise LivemeshError(f"{name} is not a whole object detector with a label for people")
        self._model.to("cpu" if gpu_lacks() else "cuda").eval()
        self._lock = threading.Lock()

    def __call__(self, image: Pixels, tile: Region) -> list[Detection]:
        """Everyone in the picture, the surest first. `tile` is ignored, since it is always the whole picture."""
        import torch

        with self._lock, torch.inference_mode():
            outputs = self._model(**self._prepare(images=np.asarray(image), return_tensors="pt").to(self._model.device))
            (found,) = self._prepare.post_process_object_detection(outputs, MIN_SCORE, [image.shape[:2]])
        boxes = zip(found["scores"].tolist(), found["labels"].tolist(), found["boxes"].tolist(), strict=True)
        people = [np.array(box) for _, label, box in sorted(boxes, reverse=True) if label in self._people]
        return [Detection(region_around_box(box), None) for box in people]


@cache
def hub_detector(name: str) -> HubDetector:
    return HubDetector(name)

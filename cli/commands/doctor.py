"""`livemesh doctor`: what is installed, what is lacking, and how to mend it."""

import platform
from argparse import Namespace

from ...engines import catalog
from ...engines.backends.choice import BACKENDS
from ...engines.backends.requirements import Lack, backend_lacks, gpu_lacks, installed_version, missing_packages
from ...engines.models import resolve
from ...engines.official.files import ENGINES, engine_lacks
from ...engines.store import ModelStore
from ..tables import print_table

_PACKAGES = (
    "livemesh",
    "numpy",
    "numba",
    "av",
    "openvino",
    "torch",
    "smplx",
    "onnx",
    "tflite",
    "tensorrt-cu12",
    "tensorrt-cu13",
)


def doctor(options: Namespace) -> None:
    store = ModelStore.at(options.models)
    print(f"Python {platform.python_version()} on {platform.platform()}\nStore: {store.folder}\n")
    print_table(("package", "version"), *((name, installed_version(name) or "not installed") for name in _PACKAGES))

    unfetched = ", ".join(file.name for file in (catalog.DETECTOR, catalog.LANDMARKER) if not store.holds(file))
    parts = {
        "GPU": gpu_lacks(),
        "--engine open": [Lack(unfetched, "livemesh models fetch (or the first run does)")] if unfetched else [],
        **{f"--engine {name}": engine_lacks(store, name) for name in ENGINES},
        "--refine": engine_lacks(store, "camerahmr", refine=True),
        "models import": missing_packages("camerahmr", "torch", "smplx"),
        **{f"--backend {name}": backend_lacks(name) for name in BACKENDS},
    }
    print()
    for name, lacks in parts.items():
        print(f"{name}: {'not ready' if lacks else 'ready'}")
        for lack in lacks:
            print(f"  lacks {lack.what}\n    fix: {lack.remedy}")
    engine, backend = resolve(store)
    print(f"\nWith no flags, a run uses the {engine} engine on {backend}.")

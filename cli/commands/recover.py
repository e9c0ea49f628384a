"""`livemesh recover`."""

from argparse import Namespace

from ...engines.official.files import imported_bodies
from ...engines.store import ModelStore
from ...exports.results import recorder
from ...exports.results.job import earlier_results
from ...scene.errors import LivemeshError


def recover(options: Namespace) -> None:
    folder = options.input
    if not (folder / recorder.PENDING).is_dir():
        raise LivemeshError(f"{folder} holds no recording that was cut off; for `process`, use --resume")
    earlier = earlier_results(None, folder, options.overwrite, "folder")
    if not (frames := recorder.recover(folder, imported_bodies(ModelStore.at(options.models)))):
        raise LivemeshError(f"the recording in {folder} was cut off before its first frame was kept")
    recorder.remove_stale(earlier)
    print(f"Recovered {frames} frames in {folder}")

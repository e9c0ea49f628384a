"""`livemesh recover`."""

from argparse import Namespace

from ...engines.official.files import imported_bodies
from ...engines.store import ModelStore
from ...exports.results import recorder


def recover(options: Namespace) -> None:
    frames = recorder.recover(options.input, imported_bodies(ModelStore.at(options.models)), options.overwrite)
    print(f"Recovered {frames} frames in {options.input}")

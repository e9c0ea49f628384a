"""`livemesh fit`."""

from argparse import Namespace

import numpy as np

from ...engines.backends.requirements import missing_packages, refuse
from ...engines.models import Models
from ...engines.store import ModelStore
from ...scene.errors import LivemeshError


def fit(options: Namespace) -> None:
    refuse("fitting", missing_packages("camerahmr", "torch", "smplx"))
    if options.out.is_dir():
        raise LivemeshError(f"{options.out} is a folder; --out names the label file to write")
    if options.out.exists() and not options.overwrite:
        raise LivemeshError(f"{options.out} exists; add --overwrite to replace it")
    from ...engines.official.files import CAMERAHMR, DENSEKP
    from ...training.body.rig import rig_from
    from ...training.data.labels import Labels
    from ...training.evaluation.predictions import Predictor
    from ...training.jobs.fitting import fit_people, people_in

    rig = rig_from(options.official)
    predictor = Predictor(ModelStore.at(options.models), rig)
    predictor.require(CAMERAHMR, DENSEKP)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    if options.people:
        labels = Labels.read(options.people, options.pictures)
    else:
        labels = people_in(options.pictures, Models(options.models, engine="open"))
    fits = fit_people(labels, rig, predictor)
    energy = fits.energy[np.isfinite(fits.energy)]
    if not len(energy):
        raise LivemeshError("nobody could be fitted: that needs eight joints that are seen with confidence")
    quartiles = ", ".join(f"{value:.0f}" for value in np.percentile(energy, (25, 50, 75)))
    if not (kept := fits.energy < options.threshold).any():
        raise LivemeshError(
            f"no fit's energy is under --threshold {options.threshold:g}; its quartiles are {quartiles}"
        )
    fits.write(options.out, rig, kept)
    print(f"Fitted {len(energy)} of {len(labels)} people, with energy quartiles of {quartiles}")
    print(f"Written to {options.out}: the {kept.sum()} under {options.threshold:g}")

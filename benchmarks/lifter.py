"""The open engine on held-out rendered clips, with their true shapes: the figures of the model cards.

Usage: python benchmarks/lifter.py PEOPLE [MODELS]    PEOPLE is what `livemesh train render` wrote.
"""

import sys
import time
from pathlib import Path

import numpy as np

from livemesh.engines.models import Models
from livemesh.scene.arrays import unit
from livemesh.scene.skeleton import CONTACTS, KEYPOINTS, indices
from livemesh.training.data.clips.examples import Examples
from livemesh.training.data.clips.render import CLIP_ROWS, Seen
from livemesh.training.evaluation.rendered import Trial

LIMBS = {"knee": ("hip", "knee", "ankle"), "elbow": ("shoulder", "elbow", "wrist")}
STRAIGHT_DEG = 8


def bend_deg(keypoints, limb):
    top, middle, end = (keypoints[:, indices(KEYPOINTS, joint)] for joint in limb)
    return np.degrees(np.arccos((unit(middle - top) * unit(end - middle)).sum(-1).clip(-1, 1)))


def report(engine, examples, is_close_up):
    is_upright = (examples.rotations[:, 0, :, 1] * examples.up).sum(1) > np.cos(np.radians(45))
    is_whole = examples.is_seen & ~is_close_up
    groups = {"upright": is_whole & is_upright, "not upright": is_whole & ~is_upright}
    groups["close-up"] = examples.is_seen & is_close_up
    for shown in ("photograph", "live", "file"):
        trial = Trial.of(engine, examples, shown)
        errors = (f"{name} {1e3 * trial.errors_m[rows].mean():.1f}" for name, rows in groups.items())
        print(f"  {shown}, mm: {', '.join(errors)}")
    for name, limb in LIMBS.items():
        is_straight = (bend_deg(trial.true, limb) < STRAIGHT_DEG) & is_whole[:, None]
        bends = (np.median(bend_deg(each, limb)[is_straight]) for each in (trial.true, trial.found))
        print("  a straight {}, bent {:.1f} degrees, reads {:.1f} (medians)".format(name, *bends))
    expected_mm, errors_mm = (1e3 * each[examples.is_seen] for each in (trial.lifted.keypoint_sd_m, trial.errors_m))
    fifths = np.array_split(expected_mm.argsort(None), 5)
    pairs = (f"{expected_mm.flat[at].mean():.0f}/{errors_mm.flat[at].mean():.0f}" for at in fifths)
    print("  expected/true error by fifths, mm:", *pairs)
    said = ((trial.lifted.contact > 0.5) & np.isfinite(examples.contact))[is_whole]
    rests = examples.contact[is_whole] > 0.5
    scores = 2 * (said & rests).sum(0) / (said.sum(0) + rests.sum(0))
    print("  contacts' F1:", *(f"{name} {score:.2f}" for name, score in zip(CONTACTS, scores, strict=True)))


def main(people, store=None):
    engine = Models(store, engine="open").engine
    seen = Seen.load(people, "val")
    print("From the landmark network")
    report(engine, Examples.of(seen), seen.close_up)
    print("From a simulated detector's 17 keypoints")
    report(engine, Examples.faultless(seen).as_keypoints(np.random.default_rng(0)), seen.close_up)

    view, _ = Examples.of(seen[:CLIP_ROWS]).shown(np.zeros(CLIP_ROWS))
    for rows in (1, CLIP_ROWS):
        some = view._make(part[:rows] for part in view)
        bones_m = engine.body.bone_lengths_m(np.zeros((rows, engine.body.beta_count)))
        start_s = time.perf_counter()
        for _ in range(200):
            engine.lifter(engine.head(some), bones_m)
        print(f"Head and lifter, {rows} at a time: {1e3 * (time.perf_counter() - start_s) / 200 / rows:.2f} ms each")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""The open engine on held-out rendered people, with their true shapes: the figures of the model cards.

Usage: python benchmarks/lifter.py PEOPLE [MODELS]    PEOPLE is what `livemesh train render` wrote.
"""

import sys
import time
from pathlib import Path

import numpy as np

from livemesh.engines.engine import Evidence
from livemesh.engines.models import Models
from livemesh.scene.arrays import unit
from livemesh.scene.skeleton import CONTACTS, KEYPOINT_HIPS, KEYPOINTS, indices
from livemesh.training.body.bake import adult_body
from livemesh.training.data.examples import Examples
from livemesh.training.data.render import Seen

LIMBS = {"knee": ("hip", "knee", "ankle"), "elbow": ("shoulder", "elbow", "wrist")}
STRAIGHT_DEG = 8


def from_hips(keypoints):
    return keypoints - keypoints[:, KEYPOINT_HIPS].mean(1, keepdims=True)


def bend_deg(keypoints, limb):
    top, middle, end = (keypoints[:, indices(KEYPOINTS, joint)] for joint in limb)
    return np.degrees(np.arccos((unit(middle - top) * unit(end - middle)).sum(-1).clip(-1, 1)))


def report(engine, examples, is_close_up):
    body = adult_body()
    true = from_hips(body.points(body.keypoints, examples.rotations, examples.betas, examples.transl))
    evidence = Evidence(examples.rays, examples.view(np.random.default_rng(0)), np.empty(0), [])
    fitted = engine.fit(evidence, engine.guess(evidence)[0], np.pad(examples.betas, ((0, 0), (0, 1))))
    found = from_hips(engine.body.points(engine.body.keypoints, *fitted.bodies))
    errors_mm = 1e3 * np.linalg.norm(found - true, axis=2)
    lifted_mm = 1e3 * np.linalg.norm(fitted.lifted - true, axis=2)
    is_upright = (examples.rotations[:, 0, :, 1] * examples.up).sum(1) > np.cos(np.radians(45))
    groups = {"upright": is_upright & ~is_close_up, "not upright": ~is_upright & ~is_close_up, "close-up": is_close_up}
    for name, rows in groups.items():
        print(f"  {name}: {errors_mm[rows].mean():.1f} mm; the lifter alone {lifted_mm[rows].mean():.1f}")
    for name, limb in LIMBS.items():
        is_straight = (bend_deg(true, limb) < STRAIGHT_DEG) & ~is_close_up[:, None]
        bends = (np.median(bend_deg(each, limb)[is_straight]) for each in (true, found))
        print("  a straight {}, bent {:.1f} degrees, reads {:.1f} (medians)".format(name, *bends))
    if fitted.contact.size:
        fifths = np.array_split(fitted.keypoint_sd_m.argsort(None), 5)
        pairs = (f"{1e3 * fitted.keypoint_sd_m.flat[at].mean():.0f}/{errors_mm.flat[at].mean():.0f}" for at in fifths)
        print("  expected/true error by fifths, mm:", *pairs)
        said = (fitted.contact > 0.5) & np.isfinite(examples.contact) & ~is_close_up[:, None]
        rests = (examples.contact > 0.5) & ~is_close_up[:, None]
        scores = 2 * (said & rests).sum(0) / (said.sum(0) + rests.sum(0))
        print("  contacts' F1:", *(f"{name} {score:.2f}" for name, score in zip(CONTACTS, scores, strict=True)))


def main(people, store=None):
    engine = Models(store, engine="open").engine
    seen = Seen.load(people, "val")
    body = adult_body()
    examples = Examples.of(seen, body)
    print("From the landmark network")
    report(engine, examples, seen.close_up > 0)
    print("From a simulated detector's 17 keypoints")
    exact = Examples.faultless(seen, body)
    exact = exact._replace(rays=exact.rays._replace(inside=examples.rays.inside))
    report(engine, exact.as_keypoints(slice(None), np.random.default_rng(0)), seen.close_up > 0)

    one = examples.take(np.arange(1))
    evidence = Evidence(one.rays, one.view(np.random.default_rng(0)), np.empty(0), [])
    times_s = []
    for _ in range(200):
        start_s = time.perf_counter()
        engine.fit(evidence, *engine.guess(evidence))
        times_s.append(time.perf_counter() - start_s)
    print(f"Head, lifter and fit of one person: {1e3 * np.median(times_s):.2f} ms")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

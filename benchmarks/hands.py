"""How well the mesh's fingers follow the hand network, how well four views of one hand agree, and the time.

Usage: hands.py SHARED    SHARED holds clips/.
"""

import itertools
import json
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from livemesh.engines.fitting.hands import hand_fitter
from livemesh.scene.arrays import unit
from livemesh.scene.results.rows import posed
from livemesh.stream import Models, Settings, Tracker, capture, session
from livemesh.stream.sources.files import open_source


def hands_of(clip: Path, models: Models) -> dict[tuple[int, int], tuple[float, np.ndarray]]:
    """By frame and side: the fingertips' mean miss as a share of the hand's length, and the fingers' flexion."""
    truth, logs, solve = json.loads((clip / "truth.json").read_text()), [], session.solve_offline

    def keeping(solving, observations, kept, scratch):
        motion = solve(solving, observations, kept, scratch)
        logs.append(np.array(kept.sightings().records))
        return motion

    with patch.object(session, "solve_offline", keeping):
        motion = capture(clip / truth["media"], Settings(fov_deg=truth["vfov_deg"], hands=True, max_people=1), models)
    camera, found = motion.shots[0].camera, {}
    points = motion.body.points(hand_fitter(motion.body).points, *posed(motion.rows))[:, 17:].reshape(-1, 2, 21, 3)
    for sighting in logs[0][np.isin(logs[0]["frame"], motion.rows["frame"])]:
        for side in np.flatnonzero(sighting["hand_scores"]):
            hand = points[np.searchsorted(motion.rows["frame"], sighting["frame"]), side]
            length_px = (
                np.linalg.norm(np.diff(hand[[0, 9, 10, 11, 12]], axis=0), axis=1).sum() * camera.K[1, 1] / hand[9, 2]
            )
            miss_px = np.linalg.norm(
                camera.project(hand[4::4]) - sighting["hand_landmarks"][side, 4::4, :2], axis=1
            ).mean()
            bones = unit(np.diff([hand[[0, *range(root, root + 4)]] for root in (5, 9, 13, 17)], axis=1))
            flexion_deg = np.degrees(np.arccos((bones[:, 1:] * bones[:, :-1]).sum(2).clip(-1, 1)))
            found[int(sighting["frame"]), int(side)] = miss_px / length_px, flexion_deg
    return found


def live_ms(video: Path, models: Models) -> float:
    """A frame's mean time through `Tracker.update`, with the frames taken as 30 a second."""
    images = [frame.image for frame in open_source(video).frames()]
    with Tracker(Settings(hands=True), models) as tracker:
        tracker.update(images[0], 0)
        start_s = time.perf_counter()
        for n, image in enumerate(images[1:], 1):
            tracker.update(image, n / 30)
        return 1e3 * (time.perf_counter() - start_s) / (len(images) - 1)


def main(shared: Path) -> None:
    models, desk = Models(), [f"webcam_desk_cam{n}" for n in range(4)]
    views = {name: hands_of(shared / "clips" / name, models) for name in ("webcam_signing", *desk)}
    for name, hands in views.items():
        misses = [100 * miss for miss, _ in hands.values()]
        print(f"{name}: {len(hands)} hands; fingertips off by {np.mean(misses):.1f} % of a hand's length")
    pairs = itertools.combinations([views[name] for name in desk], 2)
    gaps = [abs(one[key][1] - other[key][1]).mean() for one, other in pairs for key in one.keys() & other.keys()]
    print(f"Flexion differs between two views by {np.mean(gaps):.1f} degrees, over {len(gaps)} pairs")
    print(f"Frame by frame at 720p: {live_ms(shared / 'clips/webcam_desk_cam1/video.mp4', models):.1f} ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Put a result's main person on rigged characters, import each into Blender, and compare its limbs and feet with ours.

Usage: blender_characters.py RESULT CHARACTER... [--sheet SHEET.png] [--blender PROGRAM]
A foot is planted while our toes' joint is within 5 cm of its standing height and slower than 10 cm/s. Its slide is
the speed of that joint along the floor, in the person's metres.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image
from blender_check import joints_z_up, run_blender
from blender_sheet import BACKGROUND

from livemesh.exports import export
from livemesh.exports.characters.character import Character
from livemesh.exports.characters.retarget import retarget
from livemesh.exports.clip import Clip
from livemesh.scene.arrays import unit
from livemesh.scene.skeleton import BODY_JOINTS, indices
from livemesh.stream import load

MEASURED = indices(BODY_JOINTS, "hip", "knee", "shoulder", "elbow", "knee", "ankle", "elbow", "wrist", "foot")
"""The starts of the limbs' eight bones, their ends, and the toes."""
TOES_HEIGHT_M = 0.026 + 0.05
PLANTED_M_S = 0.1
VIEWS = 4
TILE_PX = 300


def directions(joints: np.ndarray) -> np.ndarray:
    return unit(joints[:, 8:16] - joints[:, :8])


def slides_m_s(joints: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.diff(joints[:, 16:, :2], axis=0), axis=-1) / np.diff(times_s)[:, None]


def main(options: argparse.Namespace) -> None:
    motion = load(options.result)
    clip = Clip(motion)
    track = max(clip.tracks, key=len)
    person = clip.person(track)
    times_s = person.rows["time_s"] - clip.times_s[0]
    ours = np.array([joints_z_up(motion, clip, motion.rows[[row]])[MEASURED] for row in track])
    planted = (slides_m_s(ours, times_s) < PLANTED_M_S) & (ours[1:, 16:, 2] < TOES_HEIGHT_M)
    own_m_s = slides_m_s(ours, times_s)[planted].mean()
    print(f"Ours: planted {planted.mean():.0%} of the time, sliding {100 * own_m_s:.2f} cm/s")
    size_px = np.array(motion.shots[0].camera.size_px)
    width, height = (size_px * TILE_PX // size_px.max()).tolist()
    sheet = PIL.Image.new("RGB", (VIEWS * width, len(options.characters) * height), BACKGROUND)
    x, y = np.round(ours[:, 16, :2].mean(0)).astype(int).tolist()
    for row, path in enumerate(options.characters):
        character = Character.read(path)
        job = {
            "task": "character",
            "fps": clip.rate_hz,
            "times_s": times_s.tolist(),
            "bones": [character.document.nodes[character.bones[BODY_JOINTS[joint]]]["name"] for joint in MEASURED],
            "views_s": np.quantile(times_s, np.linspace(0.1, 0.8, VIEWS)).tolist() if options.sheet else [],
            "size_px": (width, height),
            "floor": (x - 4, y - 4, x + 4, y + 4),
        }
        with tempfile.TemporaryDirectory() as folder:
            export(motion, folder, "glb", person=person.id, character=path)
            run_blender(options.blender, job | {"folder": folder})
            theirs = np.array(json.loads(Path(folder, "blender.json").read_text()))
            for column in range(len(job["views_s"])):
                with PIL.Image.open(Path(folder, f"through_{column}.png")) as render:
                    sheet.paste(render, (column * width, row * height), render)
        errors_deg = np.degrees(np.arccos((directions(ours) * directions(theirs)).sum(-1).clip(max=1)))
        slide_m_s = slides_m_s(theirs, times_s)[planted].mean() / retarget(person, character.rest_joints).scale
        print(
            f"{path.name}: limbs off by {errors_deg.mean():.1f} degrees on average, "
            f"{np.percentile(errors_deg, 99):.1f} at the 99th percentile, {errors_deg.max():.1f} at most; "
            f"planted feet slide {100 * slide_m_s:.2f} cm/s"
        )
    if options.sheet:
        sheet.save(options.sheet)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("characters", type=Path, nargs="+")
    parser.add_argument("--sheet", type=Path)
    parser.add_argument("--blender", default="blender")
    main(parser.parse_args())

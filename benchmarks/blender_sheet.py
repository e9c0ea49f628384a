"""Render a result's GLB in Blender, as a contact sheet.

Usage: blender_sheet.py RESULT [VIDEO] --out SHEET.png [--frames N] [--blender PROGRAM]
Each row is one moment: the footage; the GLB and a grid of metres through its own camera, over the footage; the person
who is seen longest, from the side; and the whole world from above, with the camera's path in red. Without VIDEO, the
footage is the result's overlay.
"""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
from blender_check import run_blender

from livemesh.exports import export
from livemesh.exports.clip import Clip
from livemesh.exports.overlay.footage import Footage
from livemesh.stream import load
from livemesh.stream.sources.files import open_source

TILE_PX = 420
SIDE_VIEW_M = 3.0
"""The shorter side of the view from the side."""
MARGIN_M = 2
BACKGROUND = (40, 44, 54)


def z_up(points: np.ndarray) -> np.ndarray:
    return points[..., [0, 2, 1]] * (1, -1, 1)


def job_for(clip: Clip, frames: np.ndarray) -> dict:
    motion = clip.motion
    hero = clip.person(max(clip.tracks, key=len))
    cameras_m = z_up(clip.T_upright_camera[:, :3, 3])
    places_m = np.concatenate([cameras_m, z_up(hero.pelvis_m)])
    low, high = np.floor(places_m.min(0)) - MARGIN_M, np.ceil(places_m.max(0)) + MARGIN_M
    views = []
    for frame, pelvis_m in zip(frames, z_up(hero.at(clip.times_s[frames]).pelvis_m), strict=True):
        shot = int(motion.frame_shot[frame])
        size_px = np.array(motion.shots[shot].camera.size_px)
        aspect = size_px.max() / size_px.min()
        observers = {
            "side": ([*pelvis_m[:2], max(pelvis_m[2], 1)], SIDE_VIEW_M * aspect, (np.pi / 2, 0, np.pi / 2)),
            "above": (list((low + high) / 2), ((high - low)[:2] * size_px.max() / size_px).max(), (0, 0, 0)),
        }
        time_s = clip.times_s[frame] - clip.times_s[0]
        tile_px = (size_px * TILE_PX // size_px.max()).tolist()
        views.append({"time_s": time_s, "camera": f"camera_{shot}", "size_px": tile_px, "observers": observers})
    return {
        "task": "render",
        "fps": clip.rate_hz,
        "views": views,
        "floor": [int(bound) for bound in (*low[:2], *high[:2])],
        "camera_path": [cameras_m[take].tolist() for _, take in motion.cameras.takes()],
    }


def footage_at(clip: Clip, frames: np.ndarray, video: Path | None) -> list:
    if video is None:
        with closing(Footage(clip.motion, clip.overlay)) as footage:
            return [footage.picture(frame) for frame in frames]
    pictures = []
    times_s = clip.motion.frame_time_s[frames]
    with closing(open_source(video).frames()) as decoded:
        for frame in decoded:
            if frame.time_s > times_s[len(pictures)] - 0.5 / clip.rate_hz:
                pictures.append(frame.image)
            if len(pictures) == len(frames):
                break
    return pictures


def main(options: argparse.Namespace) -> None:
    motion = load(options.result)
    overlay = options.result / "overlay.mp4"
    clip = Clip(motion, overlay if overlay.exists() else None)
    frames = np.unique(np.linspace(0, len(motion) - 1, options.frames).astype(int))
    job = job_for(clip, frames)
    width, height = np.max([view["size_px"] for view in job["views"]], 0).tolist()
    sheet = PIL.Image.new("RGB", (4 * width, len(frames) * height), BACKGROUND)
    with tempfile.TemporaryDirectory() as folder:
        export(motion, Path(folder), "glb")
        run_blender(options.blender, job | {"folder": folder})
        for n, (view, picture) in enumerate(zip(job["views"], footage_at(clip, frames, options.video), strict=True)):
            for column in () if picture is None else (0, 1):
                sheet.paste(PIL.Image.fromarray(picture).resize(view["size_px"]), (column * width, n * height))
            for column, name in enumerate(("through", "side", "above"), 1):
                with PIL.Image.open(Path(folder, f"{name}_{n}.png")) as render:
                    sheet.paste(render, (column * width, n * height), render)
            PIL.ImageDraw.Draw(sheet).text(
                (6, n * height + 4), f"{view['time_s']:.2f} s", stroke_width=1, stroke_fill=0
            )
    sheet.save(options.out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("video", type=Path, nargs="?")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--frames", type=int, default=4)
    parser.add_argument("--blender", default="blender")
    main(parser.parse_args())

"""Wall time a frame for 1 to 16 people: copies of one person's video, side by side in a picture 1920 wide.

Usage: crowd.py VIDEO    VIDEO is upright and shows one person.
"""

import itertools
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from livemesh.stream import Models, Settings
from livemesh.stream.session import Session
from livemesh.stream.sources.files import open_source

FRAMES = 300


class Copies:
    name, damage, live, frame_count = "copies", "", False, FRAMES

    def __init__(self, frames: list, people: int) -> None:
        self._frames, self._people = frames, people

    def frames(self):
        for frame in self._frames:
            image = np.full((max(1080, 135 * self._people), 1920, 3), 128, np.uint8)
            for n in range(self._people):
                image[540 * (n // 4) :, 480 * (n % 4) :][:540, :480] = frame.image
            yield frame.showing(image)


def main(video: Path) -> None:
    def middle(image: np.ndarray) -> np.ndarray:
        side = min(image.shape[:2])
        return cv2.resize(image[(len(image) - side) * 3 // 4 :][:side, :side], (540, 540))[:, 30:510]

    frames = [f.showing(middle(f.image)) for f in itertools.islice(open_source(video).frames(), FRAMES)]
    models = Models()
    Session(Copies(frames[:30], 2), Settings(), models).motion()
    print("people  found  ms a frame  causal")
    for people in (1, 2, 4, 8, 16):
        times_ms = []
        for causal in (False, True):
            start = time.perf_counter()
            motion = Session(Copies(frames, people), Settings(causal=causal), models).motion()
            times_ms.append(1e3 * (time.perf_counter() - start) / len(frames))
        print(f"{people:6}{len(motion.rows) / len(frames):7.1f}{times_ms[0]:12.1f}{times_ms[1]:8.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""For OpenSim: each person's joints as markers in a TRC file, and their angles in a MOT file."""

from pathlib import Path

import numpy as np

from ..anatomy import ANGLES, POINTS, angles_deg, points_m
from ..clip import Clip

_R_OPENSIM_UPRIGHT = np.array([[0, 0, 1.0], [0, 1, 0], [-1, 0, 0]])
"""OpenSim's models face +X, so someone who faces the camera starts as they do."""


def write_trc(clip: Clip, folder: Path) -> None:
    """Written directly, since the library for TRC rounds times to milliseconds."""
    for person in clip.people():
        points = points_m(person.body, person.rows)
        times_s = person.rows["time_s"]
        count = len(person.rows)
        numbers = person.rows["frame"] + 1
        rate = f"{clip.rate_hz:.6g}"
        about = {"DataRate": rate, "CameraRate": rate, "NumFrames": count, "NumMarkers": len(POINTS), "Units": "m"}
        about |= {"OrigDataRate": rate, "OrigDataStartFrame": numbers[0], "OrigNumFrames": count}
        header: list[list[object]] = [
            ["PathFileType", 4, "(X/Y/Z)", f"{person.name}.trc"],
            list(about),
            list(about.values()),
            ["Frame#", "Time", *(cell for point in POINTS for cell in (point, "", ""))],
            ["", "", *(f"{axis}{n + 1}" for n in range(len(POINTS)) for axis in "XYZ")],
            [],
        ]
        markers = np.column_stack([numbers, times_s, (points @ _R_OPENSIM_UPRIGHT.T).reshape(count, -1)])
        text = "\n".join("\t".join(map(str, line)) for line in header)
        digits = ["%d", "%.6f", *["%.5f"] * 3 * len(POINTS)]
        np.savetxt(folder / f"{person.name}.trc", markers, digits, "\t", header=text, comments="")

        about_angles = [person.name, "version=1", f"nRows={count}", f"nColumns={1 + len(ANGLES)}", "inDegrees=yes"]
        text = "\n".join([*about_angles, "endheader", "\t".join(["time", *ANGLES])])
        angles = np.column_stack([times_s, angles_deg(person.rows["pose"], points)])
        digits = ["%.6f", *["%.2f"] * len(ANGLES)]
        np.savetxt(folder / f"{person.name}.mot", angles, digits, "\t", header=text, comments="")

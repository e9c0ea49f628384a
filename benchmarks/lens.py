"""The lens estimate's error in degrees from each cue alone and from all, and how often its deviation covers the truth.

Usage: lens.py SHARED    SHARED holds clips/ and fov/.
"""

import csv
import json
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from livemesh.stream import Models, Settings
from livemesh.stream.session import Session
from livemesh.stream.sources.files import open_source
from livemesh.trackers.camera.lens import LensCues, LensEvidence

CUES = ("lines", "network", "people")


def errors(evidence: LensEvidence, size_px: tuple[int, int], true_deg: float) -> dict[str, float]:
    empty = LensEvidence(evidence.is_photo)
    variants = {"prior": empty} | {
        cue: replace(evidence, **{other: getattr(empty, other) for other in CUES if other != cue}) for cue in CUES
    }
    variants |= {"all but network": replace(evidence, network=[]), "all": evidence}
    found = {name: abs(variant.shot(size_px).camera.vfov_deg - true_deg) for name, variant in variants.items()}
    sd_deg = evidence.shot(size_px).vfov_sd_deg
    return found | {"% in 1 sd": 100.0 * (found["all"] < sd_deg), "% in 2 sd": 100.0 * (found["all"] < 2 * sd_deg)}


def mean(rows: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def main(shared: Path) -> None:
    models, groups = Models(), defaultdict(list)
    with (shared / "fov/labels.tsv").open() as labels:
        for row in csv.DictReader(labels, delimiter="\t", quoting=csv.QUOTE_NONE):
            if row["kind"] == "photo":
                image, evidence = next(open_source(shared / "fov" / row["file"]).frames()).image, LensEvidence(True)
                evidence.add(LensCues.of(image, [], models.engine))
                groups["photos"].append(errors(evidence, image.shape[1::-1], float(row["vfov_deg"])))
    for path in sorted(shared.glob("clips/*/truth.json")):
        truth = json.loads(path.read_text())
        if truth["vfov_deg"] and truth["fps"] and not path.parent.name.endswith("_rotated"):
            session = Session(open_source(path.parent / truth["media"]), Settings(), models)
            size_px = session.motion().shots[0].camera.size_px
            groups[truth["group"]].append(errors(session.solving.shots.takes[0].lens, size_px, truth["vfov_deg"]))
    table = {group: mean(rows) for group, rows in groups.items()}
    table["videos"] = mean([row for group, row in table.items() if group != "photos"])
    print(f"{'':14}" + "".join(f"{name:>17}" for name in table["videos"]))
    for group, row in table.items():
        print(f"{group:14}" + "".join(f"{value:17.1f}" for value in row.values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

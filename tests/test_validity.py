import json

import numpy as np

from livemesh.exports.results.summary import write_summary

from .staged import dancers


def test_the_summary_marks_doubt_that_lasts_and_not_a_flicker(body, tmp_path):
    motion = dancers(body, np.arange(100) / 25)
    frames = motion.rows["frame"]
    doubtful = np.isin(frames, np.r_[10:12, 40:50, 52:61, 80:90]) & (motion.rows["track_id"] == 0)
    motion.rows["confidence"][doubtful] = 0.3
    write_summary(motion, {}, tmp_path / "summary.json")
    people = json.loads((tmp_path / "summary.json").read_text())["people"]
    assert [person["doubtful_s"] for person in people] == [[[1.6, 2.4], [3.2, 3.56]], []]

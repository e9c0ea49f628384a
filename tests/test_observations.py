"""Observations: keeping them, carrying on from them, and solving them again."""

from unittest.mock import patch

import numpy as np
import pytest
from pytest import approx

from livemesh.stream import Models, Settings, ledger
from livemesh.stream.session import Session
from livemesh.stream.solve.cameras import Shots
from livemesh.stream.sources.files import open_source
from livemesh.trackers.people.association import Associator

from .media import pose_gap_m, write_video


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("quality", ["balanced", "fast"])
def test_a_resumed_run_matches_an_unbroken_one_even_after_half_a_line(base, tmp_path, monkeypatch, causal, quality):
    monkeypatch.setattr(ledger, "COMMIT_S", 0)
    models, count = Models(quality=quality), iter(range(99))
    unbroken, first, second = (Session(open_source(base), Settings(causal=causal), models) for _ in range(3))
    assert len(first.motion(lambda: next(count) == 19 and first.stop(), tmp_path)) == 20
    lines = tmp_path / "journal.jsonl"
    lines.write_bytes(lines.read_bytes()[:-20])
    whole = unbroken.motion()
    with patch.object(Shots, "watch", autospec=True, side_effect=Shots.watch) as watch:
        resumed = second.motion(journal_folder=tmp_path)
    assert watch.call_args_list[0].args[1].number in (19, 20)
    assert (resumed.rows["frame"].tolist(), set(resumed.rows["track_id"])) == (list(range(30)), {0})
    assert pose_gap_m(resumed.rows, whole.rows) < 0.015
    assert resumed.shots[-1].camera.vfov_deg == approx(whole.shots[-1].camera.vfov_deg, abs=2)


def test_a_run_that_is_resumed_just_after_a_cut_keeps_no_id_from_before_it(base_frames, models, tmp_path):
    after_cut = [np.full_like(base_frames[0], 255) - base_frames[0][::-1]] * 2
    video = write_video(tmp_path / "cut.mp4", [*base_frames[:15], *after_cut, *base_frames[15:]])
    first, count = Session(open_source(video), Settings(), models), iter(range(99))
    stopped = first.motion(lambda: next(count) == 15 and first.stop(), tmp_path / "journal")
    assert stopped.frame_shot[-2:].tolist() == [0, 1]
    halting = patch.object(Associator, "update", autospec=True, side_effect=InterruptedError)
    with halting as update, pytest.raises(InterruptedError):
        Session(open_source(video), Settings(), models).motion(journal_folder=tmp_path / "journal")
    assert 0 not in update.call_args.args[0].tracks

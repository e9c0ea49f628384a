"""Running the landmark network only when the picture calls for it."""

import copy
from contextlib import closing
from unittest.mock import patch

import cv2
import numpy as np
import pytest
from pytest import approx

from livemesh.engines.vision.landmarker import PIXEL, Landmarker
from livemesh.scene.region import Region
from livemesh.stream import Settings, capture
from livemesh.stream.observe import hindsight
from livemesh.stream.session import Session
from livemesh.stream.sources.live import LiveSource
from livemesh.trackers.camera.motion.corners import CornerTracker
from livemesh.trackers.frame import Frame
from livemesh.trackers.people import follower
from livemesh.trackers.people.background import Background
from livemesh.trackers.people.flow import JOINTS, Anchor, moved

from .media import pose_gap_m, write_video


@pytest.fixture(scope="module")
def every_frame(models):
    full = copy.copy(models)
    full.quality = "full"
    return full


def counted(video, models, **choices):
    """The rows, and how often the landmark network was run for them."""
    with patch.object(Landmarker, "__call__", autospec=True, side_effect=Landmarker.__call__) as network:
        return capture(video, Settings(**choices), models).rows, network.call_count


def shifted(image, x_px, y_px=0):
    affine = np.array([[1, 0, x_px], [0, 1, y_px]], float)
    return cv2.warpAffine(image, affine, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def test_flow_carries_landmarks_with_the_picture_and_knows_another(models, base_frames, base_motion):
    x0, y0, x1, y1 = base_motion.rows["box"][0]
    sighting = models.landmarker(base_frames[0], Region((x0 + x1) / 2, (y0 + y1) / 2, 1.4 * (y1 - y0)))
    anchor, no_guess = Anchor(sighting, Frame(0, 0.0, base_frames[0])), np.zeros((len(JOINTS), 2))
    moves_px, matches = anchor.flow(Frame(1, 0.1, shifted(base_frames[0], 7, -4)), no_guess)
    assert matches.all()
    assert moved(sighting, moves_px).landmarks[:, PIXEL] == approx(sighting.landmarks[:, PIXEL] + (7, -4), abs=0.7)
    assert anchor.flow(Frame(1, 0.1, base_frames[0][::-1].copy()), no_guess).matches.mean() < 0.5


@pytest.mark.parametrize("causal", [False, True])
def test_a_still_person_is_seldom_looked_at(models, base_frames, tmp_path, causal):
    rows, runs = counted(write_video(tmp_path / "a.mp4", [base_frames[0]] * 54), models, causal=causal)
    _, first_runs = counted(write_video(tmp_path / "b.mp4", [base_frames[0]] * 2), models, causal=causal)
    assert rows["frame"].tolist() == list(range(54))
    assert rows["confidence"].min() > 0.5
    assert runs - first_runs < 10


@pytest.mark.parametrize("causal", [False, True])
def test_a_moving_person_comes_out_as_from_every_frame_with_fewer_runs(models, every_frame, base, causal):
    (usual, runs), (full, all_runs) = (counted(base, each, causal=causal) for each in (models, every_frame))
    assert usual["frame"].tolist() == full["frame"].tolist()
    assert pose_gap_m(usual, full) < 0.04
    assert runs < all_runs


def test_a_jab_between_two_rounds_is_not_missed(models, base_frames, tmp_path):
    """The rounds are frames 12 and 18, in which nothing has moved."""
    shifts_px = np.zeros(30)
    shifts_px[13:18] = 10, 24, 30, 24, 10
    video = write_video(tmp_path / "a.mp4", [shifted(base_frames[0], x_px) for x_px in shifts_px])
    shoulders_px = capture(video, Settings(smoothing=0), models).rows["keypoints2d"][:, 5:7, 0].mean(1)
    assert shoulders_px - shoulders_px[12] == approx(shifts_px, abs=5)


def test_gaps_are_closed_when_few_frames_can_be_held(base, base_motion, models, monkeypatch):
    monkeypatch.setattr(hindsight, "LOOKBACK_BYTES", 1)
    assert (capture(base, None, models).rows == base_motion.rows).all()


@pytest.mark.parametrize("knows_the_pan", [False, True])
def test_a_pan_that_is_known_is_no_motion_but_at_the_new_edge(demo_frames, knows_the_pan):
    background, corners = Background(), CornerTracker()
    for n in range(7):
        frame = Frame(n, n / 30, demo_frames[0][200:560, 6 * n :][:, :640])
        found = corners.update(frame, [])
        background.update(frame, [], found if knows_the_pan else None)
    assert (background.moving[5:-5, 5:-20].mean() < 0.002) == knows_the_pan
    assert background.moving[:, -5:].all() == knows_the_pan


def test_live_people_take_turns_at_the_network_and_a_newcomer_is_still_found(models, base_frames):
    alone = np.hstack([base_frames[0], cv2.blur(base_frames[0], (81, 81))])
    pictures = [alone, *(np.hstack([frame, frame]) for frame in [*base_frames, *base_frames[::-1], *base_frames])]

    def walk(cores):
        """The rows of the last frames, and how many of their sightings the network made."""
        own, source, rows = copy.copy(models), LiveSource("camera"), []
        own.parallel_calls = cores
        source.put(pictures[0].copy, 0)
        with (
            patch.object(follower, "Anchor", wraps=Anchor) as anchors,
            closing(Session(source, Settings(fov_deg=50, max_people=2), own).frames()) as results,
        ):
            for n, (picture, result) in enumerate(zip(pictures[1:], results, strict=False), 1):
                source.put(picture.copy, n / 30)
                rows.append(result.rows)
                if n == len(pictures) - 21:
                    anchors.reset_mock()
        return np.concatenate(rows[-20:]), anchors.call_count

    (hurried, few), (unhurried, many) = walk(cores=1), walk(cores=2)
    assert hurried["track_id"].tolist() == [0, 1] * 20
    assert few < 0.8 * many
    assert pose_gap_m(hurried, unhurried) < 0.03


def test_flow_steadies_the_networks_answer_but_does_not_hold_back_a_move(models, base_frames, base_motion):
    x0, y0, x1, y1 = base_motion.rows["box"][0]
    sighting = models.landmarker(base_frames[0], Region((x0 + x1) / 2, (y0 + y1) / 2, 1.4 * (y1 - y0)))
    anchor, later = Anchor(sighting, Frame(0, 0.0, base_frames[0])), Frame(1, 0.1, shifted(base_frames[0], 9))
    true = moved(sighting, np.tile((9.0, 0), (len(JOINTS), 1)))
    jittery = moved(true, np.tile((0, 2.0), (len(JOINTS), 1)))
    misses_px = (follower._steadied(jittery, anchor, later).landmarks - true.landmarks)[JOINTS[anchor.shown], PIXEL]
    assert misses_px.mean(0) == approx((0, 1), abs=0.4)

import numpy as np
import pytest
from pytest import approx

from livemesh.engines.open import context
from livemesh.engines.open.view import Rays
from livemesh.scene.body_track import Bodies
from livemesh.scene.rotations import matrix_to_rotvec, rotvec_to_matrix
from livemesh.scene.skeleton import JOINTS
from livemesh.trackers.body.flips import FlipMender, relabelled
from livemesh.trackers.body.history import History
from livemesh.trackers.body.smoothing import Memory, Smoother
from livemesh.trackers.camera.cuts import CutFinder

FACING_CAMERA = np.diag([1.0, -1, -1])


def turning(times_s, turns_per_s, axis=(0, 1, 0), sway_hz=0.0):
    """A person in a T-pose, 4 m away, who turns about an axis and sways sideways."""
    rotations = np.tile(np.eye(3), (len(times_s), 22, 1, 1))
    rotations[:, 0] = FACING_CAMERA @ rotvec_to_matrix(np.outer(2 * np.pi * turns_per_s * times_s, axis))
    transl = np.outer(0.2 * np.sin(2 * np.pi * sway_hz * times_s), (1, 0, 0)) + np.array([0, 0, 4])
    return Bodies(rotations, np.zeros((len(times_s), 11)), transl)


def smoothed(body, offline, bodies, times_s):
    return Smoother(body, offline)(bodies, times_s, np.ones(len(times_s)), np.ones((len(times_s), 33)))


def seen(body, bodies):
    points = body.points(body.landmarks, *bodies)
    xy = points[..., :2] / points[..., 2:] + np.random.default_rng(0).normal(0, 0.003, points[..., :2].shape)
    return Rays.unhinted(xy, np.ones(xy.shape[:2]))


@pytest.mark.parametrize("method", ["update", "offline"])
@pytest.mark.parametrize("rate_hz", [24, 60])
def test_a_flip_is_mended_even_through_a_muddled_frame(body, method, rate_hz):
    times_s = np.arange(3 * rate_hz) / rate_hz
    true = seen(body, turning(times_s, 0))
    flips = np.where((times_s >= 1) & (times_s < 1.6), 3, 0)
    flipped = relabelled(true, flips)
    flipped.xy[rate_hz] = (flipped.xy[rate_hz] + true.xy[rate_hz]) / 2
    labellings, muddled = getattr(FlipMender(), method)(flipped, times_s)
    assert np.flatnonzero(muddled).tolist() == [rate_hz]
    assert (labellings == flips)[~muddled].all()


@pytest.mark.parametrize("method", ["update", "offline"])
@pytest.mark.parametrize(("turns_per_s", "rate_hz"), [(0.3, 30), (1, 30), (1.5, 60), (0.5, 10)])
def test_a_real_turn_is_not_a_flip(body, method, turns_per_s, rate_hz):
    times_s = np.arange(3 * rate_hz) / rate_hz
    labellings, _ = getattr(FlipMender(), method)(seen(body, turning(times_s, turns_per_s)), times_s)
    assert not labellings.any()


def striding(times_s, strides_hz, swing_rad):
    """Seen from the side, with arms and legs that swing through each other."""
    bodies = turning(times_s, 0)
    bodies.rotations[:, 0] = FACING_CAMERA @ rotvec_to_matrix(np.array([0, np.pi / 2, 0]))
    swing = np.outer(swing_rad * np.sin(2 * np.pi * strides_hz * times_s), (1, 0, 0))
    for side, sign in (("left", 1), ("right", -1)):
        bodies.rotations[:, JOINTS.index(f"{side}_hip")] = rotvec_to_matrix(sign * swing)
        hanging = rotvec_to_matrix(np.array([0, 0, -1.4 * sign]))
        bodies.rotations[:, JOINTS.index(f"{side}_shoulder")] = rotvec_to_matrix(-sign * swing) @ hanging
    return bodies


@pytest.mark.parametrize("method", ["update", "offline"])
@pytest.mark.parametrize("rate_hz", [15, 24, 30, 60])
@pytest.mark.parametrize(
    ("strides_hz", "swing_rad"), [(0.9, 0.4), (1.4, 0.6), (2.1, 0.8)], ids=["walk", "run", "sprint"]
)
def test_legs_that_pass_each_other_are_not_exchanged(body, method, rate_hz, strides_hz, swing_rad):
    times_s = np.arange(4 * rate_hz) / rate_hz + 0.1
    rays = seen(body, striding(times_s, strides_hz, swing_rad))
    assert not getattr(FlipMender(), method)(rays, times_s)[0].any()


@pytest.mark.parametrize("method", ["update", "offline"])
def test_legs_that_are_exchanged_in_mid_stride_are_put_back(body, method):
    times_s = np.arange(60) / 30
    true = seen(body, striding(times_s, 0.9, 0.3))
    swaps = np.isin(np.arange(60), (23, 24, 25, 41)).astype(int)
    half_seen = relabelled(true, swaps)._replace(visibility=0.6 * true.visibility)
    labellings, muddled = getattr(FlipMender(), method)(half_seen, times_s)
    assert (labellings.tolist(), muddled.any()) == (swaps.tolist(), False)


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("axis", [(0, 1, 0), (0, 0, 1)], ids=["pirouette", "cartwheel"])
def test_whole_turns_pass_through_the_smoother(body, offline, axis):
    times_s = np.arange(90) / 30
    true = turning(times_s, 0.7, axis)
    smooth = smoothed(body, offline, true, times_s)
    assert np.linalg.norm(matrix_to_rotvec(smooth.rotations.mT @ true.rotations), axis=-1).max() < (
        0.1 if offline else 0.2
    )


@pytest.mark.parametrize(("offline", "left"), [(False, 0.55), (True, 0.25)])
def test_smoothing_takes_out_noise(body, offline, left):
    times_s = np.arange(240) / 60
    true = turning(times_s, 0.1, sway_hz=0.5)
    noisy = true._replace(transl=true.transl + np.random.default_rng(0).normal(0, 0.02, (240, 3)))
    smooth = smoothed(body, offline, noisy, times_s)
    assert np.std(smooth.transl - true.transl) < left * 0.02


def test_smoothing_is_the_same_in_seconds_at_any_frame_rate(body):
    def sway_m(times_s):
        smooth = smoothed(body, True, turning(times_s, 0, sway_hz=3), times_s)
        wave = np.sin(2 * np.pi * 3 * times_s)
        return smooth.transl[:, 0] @ wave / (wave @ wave)

    uneven_s = np.cumsum(np.random.default_rng(0).uniform(1 / 90, 1 / 40, 300))
    assert [sway_m(np.arange(120) / 24), sway_m(uneven_s)] == approx([sway_m(np.arange(600) / 120)] * 2, rel=0.05)


def test_the_causal_smoother_gives_the_same_a_frame_of_people_at_a_time(body):
    times_s = np.arange(20) / 30
    people, memories = [turning(times_s, 0.5, sway_hz=hz) for hz in (1, 0.4)], [Memory(), Memory()]
    frames = zip(*(np.stack(pair, 1) for pair in zip(*people, strict=True)), strict=True)
    steps = [
        Smoother(body, False)(Bodies(*frame), np.full(2, time_s), np.ones(2), np.ones((2, 33)), None, memories).transl
        for frame, time_s in zip(frames, times_s, strict=True)
    ]
    for stepwise, bodies in zip(np.stack(steps, 1), people, strict=True):
        assert stepwise == approx(smoothed(body, False, bodies, times_s).transl, abs=1e-4)


def test_a_cut_is_found_but_not_a_pan_or_a_change_of_exposure(demo_frames):
    pan = [demo_frames[0][:, x : x + 400] for x in range(0, 400, 20)]
    frames = [*pan, pan[-1] // 2, pan[-1], demo_frames[0][::-1, :400], demo_frames[1][::-1, :400]]
    finder = CutFinder()
    assert [n for n, frame in enumerate(frames) if finder.is_cut(frame)] == [len(pan) + 2]


def test_a_row_with_no_trust_at_all_is_smoothed_over(body):
    times_s = np.arange(30) / 30
    true, trust = turning(times_s, 0.1), np.where(np.arange(30) == 15, 0, 1.0)
    wrong = true._replace(transl=true.transl + 0.2 * (1 - trust)[:, None])
    assert Smoother(body, True)(wrong, times_s, trust, np.ones((30, 33))).transl == approx(true.transl, abs=0.01)


def gliding(times_s):
    """Every landmark's ray is the time."""
    each = len(times_s), 33
    return Rays.unhinted(np.ones((*each, 2)) * times_s[:, None, None], np.ones(each))


@pytest.mark.parametrize("rate_hz", [6, 25, 120])
def test_context_is_the_same_in_seconds_at_any_rate_and_unknown_beyond_the_track(rate_hz):
    times_s = np.arange(3 * rate_hz + 1) / rate_hz
    found = History().add(gliding(times_s), times_s, np.zeros(len(times_s), int), times_s >= 0)[:, :, 0, 0]
    wanted_s = times_s[:, None] + context.OFFSETS_S
    assert found == approx(np.where(abs(wanted_s - 1.5) < 1.5 + 1e-9, wanted_s, np.nan), nan_ok=True)


def test_frame_by_frame_context_is_only_the_past_of_the_same_shot():
    history, times_s = History(), np.arange(90) / 30
    found = np.array([history.add(gliding(t), t, (t > 2.49) * 1, t >= 0)[0, :, 0, 0] for t in times_s[:, None]])
    assert found[60] == approx(np.where(context.OFFSETS_S < 0, 2 + context.OFFSETS_S, np.nan), nan_ok=True)
    assert np.isfinite(found[82]).tolist() == [-0.24 < offset_s < 0 for offset_s in context.OFFSETS_S]

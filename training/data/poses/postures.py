"""A table of the postures that the motion capture has too few of, as key poses of the left arm and leg, in degrees."""

from typing import NamedTuple

Angles = tuple[float, ...]

LEGS: dict[str, Angles] = {  # The hip's flexion, abduction and outward turn; the knee's flexion; the toes' pointing.
    "straight": (0, 2, 5, 0, 0),
    "pointed": (0, 0, 5, 0, 45),
    "apart": (0, 25, 15, 0, 5),
    "wide": (12, 36, 25, 0, 12),
    "astride": (45, 38, 35, 60, -10),
    "bent": (55, 8, 8, 65, -18),
    "squat": (112, 18, 12, 125, -28),
    "behind": (-22, 4, 5, 10, 5),
    "trailing": (5, 3, 0, 65, 35),
    "chair": (85, 8, 5, 88, 0),
    "reclined": (68, 8, 8, 35, 15),
    "kneeling": (0, 4, 0, 92, 55),
    "on_heels": (65, 6, 0, 150, 60),
    "on_all_fours": (90, 5, 0, 90, 50),
    "piked": (82, 3, 5, 0, 10),
    "straddled": (75, 42, 20, 0, 30),
    "tucked": (118, 8, 0, 122, 25),
    "crossed": (85, 40, 65, 135, 30),
    "hooked": (50, 6, 0, 108, 35),
}
ANY_LEG = (-25, -10, -25, -40, -25), (125, 50, 45, 145, 55)

ARMS: dict[str, Angles] = {  # The shoulder's swing forward, outward and inward; the elbow's flexion.
    "down": (0, 9, 10, 0),
    "out": (20, 86, 0, 0),
    "ahead": (86, 6, 10, 0),
    "overhead": (168, 12, 10, 0),
    "raised": (155, 35, 0, 0),
    "half_pulled": (105, 48, 0, 85),
    "pulled": (38, 32, -10, 138),
    "pushing": (72, 10, 15, 0),
    "lowered": (0, 35, 0, 105),
    "on_forearm": (82, 6, 15, 88),
    "behind": (-35, 14, 0, 0),
    "dipped": (-50, 18, 10, 92),
    "on_desk": (28, 14, 30, 80),
    "at_face": (45, 12, 30, 135),
    "akimbo": (-30, 40, 75, 95),
    "behind_head": (150, 45, 45, 130),
}
ANY_ARM = (-45, -10, -45, -50), (175, 90, 75, 145)
"""The least and greatest angles of a limb that is drawn at random. Flexion below 0 is a straight limb."""


class Posture(NamedTuple):
    """A way to be, and the key poses that a person moves between while in it. The pose "any" is drawn at random."""

    share: float
    line: tuple[str, str]
    """Two landmarks of the left side. The first keeps its place, and rests on the floor unless it has a height."""
    slope_deg: tuple[float, float]
    """The range of that line's slope: 0 is level and ahead, 90 is straight up. This sets how the body is pitched."""
    legs: str
    arms: str
    bend_deg: tuple[float, float] = (-8, 15)
    """The range of the spine's forward bend."""
    roll_sd_deg: float = 3
    """Of the lean to one side; for someone who lies, that is a roll towards their side."""
    height_m: float = 0
    """Of what the line's first landmark rests on."""
    free_leg: str = ""
    """More poses for the right leg, when it differs from the left."""
    on_hands: bool = False
    """Whether the arms bear weight, and so move alike."""
    lean_sd_deg: float = 0
    """Of the pelvis's tilt to one side, over legs that stand. The spine bends the same way, and a free leg follows."""


_FREE = "down out ahead overhead raised akimbo behind_head any any"
_SEATED = "on_desk on_desk at_face down any"
_ALOFT = "pointed straight trailing bent tucked piked any"

POSTURES = {
    "standing": Posture(4, ("ankle", "hip"), (84, 92), "straight straight apart", f"down down {_FREE}", (-8, 10)),
    "balancing": Posture(
        2.5, ("ankle", "hip"), (82, 98), "straight bent", _FREE, free_leg="any any piked behind tucked", lean_sd_deg=18
    ),
    "leaning": Posture(1.5, ("ankle", "hip"), (84, 94), "apart wide wide astride", _FREE, (-12, 30), 0, lean_sd_deg=26),
    "squatting": Posture(1, ("ankle", "shoulder"), (80, 92), "straight bent squat", _FREE, free_leg="behind"),
    "folded": Posture(
        1, ("ankle", "hip"), (92, 102), "piked straddled", "ahead overhead any", (0, 50), free_leg="behind"
    ),
    "on a chair": Posture(2, ("hip", "knee"), (-14, 6), "chair chair reclined", _SEATED, (-5, 35), height_m=0.42),
    "on the floor": Posture(
        2, ("hip", "ankle"), (-5, 0), "piked straddled crossed tucked", f"behind {_SEATED}", (0, 40)
    ),
    "kneeling": Posture(1.5, ("knee", "ankle"), (172, 180), "kneeling on_heels", _FREE, (-15, 30), free_leg="chair"),
    "on all fours": Posture(
        1, ("knee", "wrist"), (-3, 3), "on_all_fours", "ahead on_forearm", (-20, 25), free_leg="behind", on_hands=True
    ),
    "plank": Posture(
        2, ("toe", "wrist"), (-2, 2), "straight", "pushing lowered on_forearm", (-25, 10), 15, free_leg="tucked",
        on_hands=True,
    ),
    "arched": Posture(0.7, ("toe", "wrist"), (-2, 2), "piked", "overhead", free_leg="straight", on_hands=True),
    "on a hand": Posture(
        2.5, ("wrist", "ankle"), (-5, 25), "any any squat tucked straight straddled hooked",
        "pushing behind ahead out any", (-10, 55), 45,
    ),
    "supine": Posture(
        2, ("hip", "shoulder"), (150, 190), "straight straight hooked piked tucked any", _FREE, (-10, 25), 30
    ),
    "prone": Posture(1, ("hip", "shoulder"), (-3, 15), "pointed pointed trailing apart", _FREE, (-35, 5), 40),
    "hanging": Posture(
        2.5, ("wrist", "hip"), (-105, -78), _ALOFT, "overhead raised half_pulled pulled", (-15, 20), 4, 2.4,
        on_hands=True,
    ),
    "propped up": Posture(
        1.5, ("wrist", "shoulder"), (65, 100), _ALOFT, "down pushing dipped", (0, 40), 18, 1.4, on_hands=True
    ),
    "upside down": Posture(
        1.5, ("wrist", "hip"), (78, 102), f"apart straddled {_ALOFT}", "overhead raised half_pulled", (-25, 15), 15,
        on_hands=True,
    ),
    "tumbling": Posture(3, ("hip", "shoulder"), (-90, 270), f"any straddled {_ALOFT}", _FREE, (-30, 50), 35, 1.5),
}  # fmt: skip

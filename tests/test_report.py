import re
from dataclasses import replace

import numpy as np

from livemesh.exports import export

from .movers import bent, grounded, jumper, squatter, walker
from .staged import dancers

TIMES_S = np.arange(210) / 30


def report(motion, folder):
    export(motion, folder, "report")
    return (folder / "report.html").read_text(encoding="utf-8").partition("</style>")[2]


def tiles(page):
    return {name: figure for figure, name in re.findall(r'class="tile"><b>(.*?)</b>(.*?)<', page)}


def headings(page):
    return re.findall("<h3>(.*?)<", page)


def test_squats_lead_with_their_count_and_have_no_other_section_and_no_empty_floor(body, tmp_path):
    page = report(squatter(body, TIMES_S, [1.2, 3.5, 5.8]), tmp_path)
    assert next(iter(tiles(page).items())) == ("repetitions", "3")
    assert page.index("repetitions") < page.index("<img")
    assert headings(page) == ["Repetitions of knee flexion", "Joint angles"]
    assert len(re.findall(r'class="peak"[^>]*>(?:99|100)&deg;', page)) == 3
    assert "Paths" not in page
    assert "Hardly changing: hip abduction, shoulder elevation, elbow flexion" in page


def test_jumps_and_walks_have_their_figures(body, tmp_path):
    jumps = report(jumper(body, TIMES_S, [1, 4], 0.3), tmp_path / "jumps")
    assert tiles(jumps) == {"jumps": "2", "highest jump": "30 cm", "average jump": "30 cm"}
    walk = report(walker(body, TIMES_S, 110), tmp_path / "walk")
    assert tiles(walk)["steps a minute"] == "110"
    assert "Paths on the floor" in walk


def test_unseen_legs_are_not_plotted_and_doubt_is_shaded(body, tmp_path):
    swings_deg = 60 + 40 * np.sin(TIMES_S**2 / 4)
    motion = grounded(body, TIMES_S, bent(body, len(TIMES_S), knee=swings_deg, elbow=swings_deg))
    motion.rows["visibility"][:, 13:] = 0
    motion.rows["confidence"][TIMES_S[-1] * 0.75 <= TIMES_S] = 0.2
    page = report(motion, tmp_path)
    assert re.findall('aria-label="(.*?)"', page) == ["Elbow flexion, degrees"]
    assert "Not seen well enough: knee flexion, hip flexion" in page
    assert re.findall(r'<rect x="(\d+)\.\d+%" width="(\d+)', page) == [("75", "24")]


def test_a_photograph_has_a_table_of_the_angles_that_are_seen(body, tmp_path):
    motion = grounded(body, TIMES_S[:1], bent(body, 1, left_knee=70, right_knee=30, elbow=90))
    motion.rows["visibility"][:, 10] = 0
    page = report(motion, tmp_path)
    assert "<td>Knee flexion</td><td>70&deg;</td><td>30&deg;</td>" in page
    assert "<td>Elbow flexion</td><td>90&deg;</td><td>&ndash;</td>" in page
    assert "<svg" not in page


def test_each_person_has_a_picture_a_colour_and_their_id_on_the_key_frames(body, tmp_path):
    motion = dancers(body, TIMES_S[:60])
    page = report(replace(motion, stopped_early="<stopped>"), tmp_path)
    assert set(re.findall(r'alt="Person (\d)" class="portrait" style="border-color: (#\w+)', page)) == {
        ("0", "#6ebeff"),
        ("3", "#eb78eb"),
    }
    assert set(re.findall(r"left: [^>]*>(\d)</span>", page)) == {"0", "3"}
    assert "&lt;stopped&gt;" in page

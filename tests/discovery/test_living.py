"""Things that wobble, creep or grow are one object with one stay, or a mover."""

import numpy as np
import pytest

import napari_spacetime as st
from tests.discovery.studio import COLUMNS, FPS, ROWS, disc, iou, surface

FRAMES = 120


def culture(*cells):
    """Each cell gives its (y, x, radius) in a frame, or None."""
    stack = np.repeat(surface(0, (100,) * 3, 6)[None, ..., 0], FRAMES, 0)
    for t, frame in enumerate(stack):
        for y, x, radius in filter(None, (cell(t) for cell in cells)):
            frame += np.clip(radius + 0.5 - np.hypot(ROWS - y, COLUMNS - x), 0, 1) * (190 - frame)
    return (stack + 2 * np.random.default_rng(0).standard_normal(stack.shape, np.float32)).astype(np.uint8)


def test_cells_that_wobble_have_one_stay_each_and_no_rim_of_movers():
    shake = np.random.default_rng(1).normal(0, 0.7, (3, FRAMES, 2))
    cells = [lambda t, i=i: (*(shake[i, t] + (48, 24 + 40 * i)), 10) if t >= 20 + 10 * i else None for i in range(3)]
    found = st.discover(culture(*cells), fps=FPS)
    assert found.stays.to_numpy().tolist() == [[1, 20, FRAMES], [2, 30, FRAMES], [3, 40, FRAMES]]
    assert found.movers.max() == 0
    assert st.Discovery.from_record(found.to_record())._model.objects[0].wobbles


@pytest.mark.parametrize("speed", [0.35, 0.7])
def test_a_cell_that_creeps_is_one_whole_mover(speed):
    found = st.discover(culture(lambda t: (48, 20 + speed * t, 13)), fps=FPS)
    assert found.events.empty
    for t in (5, 60, 115):
        assert iou(found.movers[t] == 1, disc(48, 20 + speed * t, 13)) > 0.85


def test_a_drifting_colony_has_no_events():
    cells = [lambda t, y=y, x=x: (y + 0.1 * t, x + 0.45 * t, 11) for y, x in [(30, 25), (44, 38), (26, 44), (52, 20)]]
    found = st.discover(culture(*cells), fps=FPS)
    assert found.events.empty
    assert found.movers[10][31, 30] == found.movers[110][41, 75] == 1


def test_a_colony_that_grows_is_one_mover():
    found = st.discover(culture(lambda t: (48, 64, 6 + 0.25 * (t - 20)) if t >= 20 else None), fps=FPS)
    assert found.events.empty
    assert iou(found.movers[110] == 1, disc(48, 64, 28.5)) > 0.9

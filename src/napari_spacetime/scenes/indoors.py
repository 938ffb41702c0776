"""Colour scenes for Discovery, after Fig. 1 of Sanders and Sukthankar 2001."""

from collections.abc import Sequence

import numpy as np

from napari_spacetime.core.clip import Clip, Geometry
from napari_spacetime.scenes.canvas import Canvas, Layer
from napari_spacetime.scenes.props import courses, person
from napari_spacetime.scenes.scene import Prop, Scene, Stage

_FPS = 5.0
_STRIDE = 22
"""How far the person walks in a frame."""


def room(canvas: Canvas, frames: int) -> Scene:
    """Someone brings and removes a chair, a beanbag and a bin. No frame shows the whole beanbag."""
    cloth = canvas.grain(6)
    beanbag = canvas.layer()
    beanbag.paint(canvas.oval(182, 160, 34, 60, ragged=0.08), (196, 52, 58), 0.07 * cloth - (canvas.y - 182) / 170)
    chair = canvas.layer()
    for left in (78, 122):
        chair.paint(canvas.box(130, 226, left, left + 9, 2), (36, 44, 70), 0.1 * cloth)
    chair.paint(canvas.box(116, 160, 76, 133, 9), (44, 92, 178), 0.09 * cloth)
    chair.paint(canvas.box(174, 196, 72, 137, 6), (56, 108, 196), 0.09 * cloth)
    bin_ = canvas.layer()
    bin_.paint(canvas.polygon((168, 190), (168, 240), (228, 233), (228, 197)), (52, 142, 84), 0.12 * np.sin(canvas.x))
    bin_.paint(canvas.oval(168, 215, 6, 26), (24, 72, 44), 0.1 * cloth)
    props = [Prop("beanbag", beanbag, 0.25, 0.7), Prop("chair", chair, 0.1, 0.55), Prop("bin", bin_, 0.4, 0.85)]
    return _film(canvas, Stage(_empty_room(canvas), props, frames), person(canvas, 238, 160, 170, (226, 170, 48)))


def _empty_room(canvas: Canvas) -> np.ndarray:
    rough = 0.025 * canvas.grain(6)
    walls = canvas.layer().paint(canvas.everywhere, (206, 200, 184), rough - canvas.x / 2500)
    walls.paint(
        canvas.box(150, 245, -5, 325), (158, 128, 96), 0.6 * courses(canvas, 11, 90) + 0.04 * canvas.grain(5, 4)
    )
    walls.paint(canvas.box(143, 151, -5, 325), (232, 230, 222), rough)
    walls.paint(canvas.box(24, 100, 40, 128), (238, 236, 230), rough)
    for left in (45, 86):
        walls.paint(canvas.box(29, 95, left, left + 37), (148, 190, 226), rough + (canvas.y - 60) / 400)
    walls.paint(canvas.box(38, 78, 168, 222), (84, 60, 42), rough)
    walls.paint(canvas.box(42, 74, 172, 218), (150, 164, 120), 0.2 * canvas.grain(22))
    walls.paint(canvas.box(66, 162, 256, 306, 2), (120, 124, 132), rough)
    for top in (71, 101, 131):
        walls.paint(canvas.box(top, top + 26, 260, 302, 1), (146, 150, 158), rough)
        walls.paint(canvas.box(top + 8, top + 11, 273, 289, 1), (60, 60, 66))
    return walls.colour


def desk(canvas: Canvas, frames: int) -> Scene:
    """Seen from above: a phone that is there from the start, a book, a cup on the book, and a roll of tape."""
    rough = canvas.grain(6)
    top = canvas.layer()
    top.paint(canvas.everywhere, (192, 156, 112), 0.5 * courses(canvas, 48, 700) + 0.04 * canvas.grain(5, 6))
    phone = canvas.layer().paint(canvas.box(36, 112, 236, 278, 7), (30, 32, 38), 0.1 * rough)
    phone.paint(canvas.box(44, 102, 240, 274, 2), (58, 88, 132), 0.15 * canvas.grain(14))
    book = canvas.layer().paint(canvas.box(56, 184, 56, 156, 3), (40, 104, 96), 0.08 * rough)
    book.paint(canvas.box(56, 184, 56, 66, 2), (26, 70, 66), 0.08 * rough)
    book.paint(canvas.box(72, 92, 80, 142, 2), (120, 176, 190), 0.12 * rough)
    cup = canvas.layer().paint(canvas.box(133, 143, 124, 146, 4), (240, 238, 232), 0.02 * rough)
    cup.paint(canvas.oval(138, 108, 22, 22), (240, 238, 232), 0.02 * rough)
    cup.paint(canvas.oval(138, 108, 16, 16), (104, 58, 32), 0.06 * rough)
    tape = canvas.layer()
    tape.paint(canvas.oval(168, 226, 32, 32) * (1 - canvas.oval(168, 226, 17, 17)), (204, 48, 52), 0.06 * rough)
    arm = canvas.layer().paint(canvas.box(96, 270, 141, 179, 12), (92, 84, 168), 0.15 * rough)
    fingers = [canvas.box(tip, 84, x, x + 8, 4) for x, tip in ((141, 42), (151, 34), (161, 38), (171, 50))]
    hand = np.max([canvas.box(66, 104, 141, 179, 8), canvas.box(84, 94, 120, 150, 5), *fingers], axis=0)
    arm.paint(hand, (240, 196, 178), 0.03 * rough)
    props = [
        Prop("phone", phone, 0.0, 0.42),
        Prop("book", book, 0.14, 0.86),
        Prop("cup", cup, 0.28, 0.7),
        Prop("tape", tape, 0.56, 1.0),
    ]
    return _film(canvas, Stage(top.colour, props, frames), arm)


def _film(canvas: Canvas, stage: Stage, mover: Layer) -> Scene:
    """`mover`, drawn in the middle, crosses the frame and passes each prop just as it arrives or leaves."""
    frames, width = len(stage.visible), canvas.shape[1]
    columns = [np.nonzero(mask)[1].mean() for mask in stage.masks]
    events = sorted((t, x) for stay, x in zip(stage.stays, columns, strict=True) for t in stay if 0 < t < frames)

    def movers(t: int) -> Sequence[Layer]:
        if not events:
            return []
        turn = min(range(len(events)), key=lambda i: abs(events[i][0] - t))
        when, where = events[turn]
        shift = round(where - width / 2 + (-1) ** turn * (t - when + 0.5) * _STRIDE * canvas.size)
        return [mover.slid(shift)] if abs(shift) < 0.65 * width else []

    clip = Clip(canvas.film(stage.pictures(movers), frames, noise=2.0), Geometry(fps=_FPS))
    return Scene(clip, stage.visible, stage.names, stage.masks, stage.present, stage.foreground)

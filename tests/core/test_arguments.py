import numpy as np
import pytest

import napari_spacetime as st
from napari_spacetime import io, scenes
from napari_spacetime.core.arguments import public

STACK = np.random.default_rng(0).random((6, 16, 16))


def test_no_progress_may_be_said_as_none(tmp_path):
    energy = st.oriented_energy(STACK, progress=None)
    np.testing.assert_array_equal(energy.channels, st.oriented_energy(STACK).channels)
    assert io.kinds_in(energy.save(tmp_path / "a.ome.zarr", None)) == ["energy"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: scenes.make("cilia", size="a"), "`size` must be a number, not 'a'."),
        (lambda: scenes.make("cilia", size=0.1, frames=2.5), "`frames` must be a whole number or None, not 2.5."),
        (lambda: scenes.make(["cilia"]), "`name` must be text, not a list."),
        (lambda: st.oriented_energy(STACK, fps="2 s", progress=True), "`progress` must be a function, not True."),
        (lambda: st.Annotation.empty(STACK).save(None), "`path` must be a path, not None."),
        (lambda: io.export_csv([1], "a.csv"), "`table` must be a DataFrame, not a list."),
        (lambda: io.export_tiff(None, "a.tif"), "`volume` must be an array, not None."),
        *[
            (lambda function=function: function(3), "`path` must be a path, not 3.")
            for function in (st.open_clip, st.load, st.load_all, io.can_open, io.is_result)
        ],
    ],
)
def test_a_wrong_type_is_named(call, message):
    with pytest.raises(st.SpacetimeError) as caught:
        call()
    assert str(caught.value) == message


def test_a_fault_that_no_argument_explains_is_left_as_it_is():
    @public
    def broken(size: float, names: tuple[str, ...] | None) -> None:
        raise TypeError("ours")

    with pytest.raises(TypeError, match="ours"):
        broken(np.uint8(3), ["a"])
    with pytest.raises(TypeError, match="missing 1 required"):
        broken("a")

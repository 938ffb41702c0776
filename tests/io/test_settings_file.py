import pytest
from hypothesis import given
from hypothesis import strategies as some

import napari_spacetime as st
from napari_spacetime.io.settings_file import SECTIONS
from napari_spacetime.settings.clip import ClipSettings
from napari_spacetime.settings.grouping import GroupingSettings


@given(some.floats(0, 1), some.text(max_size=8))
def test_settings_come_back_and_other_sections_stay(tmp_path_factory, granularity, channel):
    path = tmp_path_factory.mktemp("settings") / "a.toml"
    part, grouping = ClipSettings(channel=channel, frames=(2, 9)), GroupingSettings(granularity=granularity)
    st.write_settings(path, part, GroupingSettings(preset="paper"))
    st.write_settings(path, grouping)
    assert ClipSettings(**st.read_settings(path, "clip")) == part
    assert GroupingSettings(**st.read_settings(path, "grouping")) == grouping
    assert st.read_settings(path, "energy") == {}


@pytest.mark.parametrize("section", SECTIONS)
def test_every_model_can_be_saved(tmp_path, section):
    model = SECTIONS[section]
    assert model(**st.read_settings(st.write_settings(tmp_path / "a.toml", model()), section)) == model()


def test_an_empty_file_is_not_taken_for_the_defaults(tmp_path):
    (tmp_path / "a.toml").touch()
    with pytest.raises(st.SpacetimeError, match="holds no settings"):
        st.read_settings(tmp_path / "a.toml", "grouping")


def test_a_file_from_notepad_is_read(tmp_path):
    (tmp_path / "a.toml").write_bytes('\ufeff# 5 µm\r\n[grouping]\r\n  granularity = "0.25" \r\n'.encode())
    assert st.read_settings(tmp_path / "a.toml", "grouping") == {"granularity": 0.25}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[group]\ngranularity = 1", r"'group' is not a section; settings go under \[energy\], \[grouping\]"),
        (b"granularity = 1", "'granularity' is not a section"),
        (b"[energy]\nsmooth = 1", r"a\.toml, \[energy\]: There is no setting 'smooth'"),
        (b"[grouping]\ngranularity = 7", "The setting granularity cannot be 7"),
        (b"[grouping]\ngranularity = 0,5", "is not valid TOML: .* line 2"),
        ("[grouping]".encode("utf-16"), "is not UTF-8 text"),
    ],
)
def test_a_faulty_file_is_explained_and_never_overwritten(tmp_path, content, message):
    (path := tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(st.SpacetimeError, match=message):
        st.read_settings(path, "grouping")
    with pytest.raises(st.SpacetimeError, match="it was left as it is"):
        st.write_settings(path, GroupingSettings())
    assert path.read_bytes() == content


def test_writing_keeps_the_users_comments(tmp_path):
    lines = ["# For the cilia", "[clip]", "# measured on Monday", "fps = 200  # checked", "downscale = 2  # too slow"]
    lines += ["pixel_size = 0.5  # the 20x lens", "", "[grouping]  # not yet tuned", "granularity = 0.70"]
    (path := tmp_path / "s.toml").write_bytes(b"\xef\xbb\xbf" + "\r\n".join(lines).encode())
    text = st.write_settings(path, ClipSettings(fps=200, downscale=3)).read_text(encoding="utf-8")
    for kept in (*lines[:4], "downscale = 3  # too slow", "# pixel_size = 0.5  # the 20x lens", *lines[7:]):
        assert kept in text.splitlines()
    assert ClipSettings(**st.read_settings(path, "clip")) == ClipSettings(fps=200, downscale=3)


def test_a_setting_of_the_first_release_is_read_under_its_present_name(tmp_path):
    (path := tmp_path / "s.toml").write_text("[discovery]\nmin_size = 10")
    assert st.read_settings(path, "discovery") == {"min_area": 100}
    st.write_settings(path, SECTIONS["discovery"](min_area=50))
    assert ("min_size" in path.read_text(), st.read_settings(path, "discovery")["min_area"]) == (False, 50)

import pytest

from napari_spacetime.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in an empty folder, and give its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def command(*words):
        status = main([str(word) for word in words])
        return status, "".join(capsys.readouterr())

    return command

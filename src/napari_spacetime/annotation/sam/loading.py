"""Finding SAM 2's weights: in a folder, in the Hugging Face cache, or by a download that can be cancelled."""

import io
import os
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import SpacetimeError

if TYPE_CHECKING:
    from napari_spacetime.annotation.sam.crops import Sam

MODEL, DOWNLOAD_MB = "facebook/sam2.1-hiera-tiny", 156
"""The default model's name on the hub, and its size."""
_FILES = ("config.json", "model.safetensors")
"""All that is read of a model. Neither can hold code."""
_REPORT_SECONDS = 0.1


def require() -> None:
    """Refuse to go on without the extra `sam`. This imports none of it."""
    if not all(map(find_spec, ("torch", "transformers"))):
        raise SpacetimeError('SAM 2 needs PyTorch and transformers. Install the plugin again by pip install ".[sam]".')


def is_stored(name: str = MODEL) -> bool:
    """Whether a model of the hub has been downloaded."""
    return _stored(name) is not None


def load_method(method: str, model: str | os.PathLike[str] | None, progress: Progress) -> "Sam | None":
    """SAM 2 for the method "sam2", and None for "builtin"."""
    if method not in ("builtin", "sam2"):
        raise SpacetimeError(f'The methods are "builtin" and "sam2", not {method!r}.')
    if method == "builtin":
        if model is not None:
            raise SpacetimeError('A `model` is for `method="sam2"`; the built-in method has its own.')
        return None
    require()
    folder = _folder(MODEL if model is None else model, progress)
    progress("Loading SAM 2", 0.0)
    return _loaded(folder)


@lru_cache(maxsize=1)
def _loaded(folder: Path) -> "Sam":
    from napari_spacetime.annotation.sam.crops import Sam

    return Sam(folder)


def _folder(model: str | os.PathLike[str], progress: Progress) -> Path:
    """A folder of that name if there is one. Otherwise text such as "owner/name" means a model of the hub."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        if missing := [name for name in _FILES if not (folder / name).is_file()]:
            raise SpacetimeError(f"The folder {folder} lacks {' and '.join(missing)}, so it is no SAM 2 model.")
        return folder.resolve()
    if not isinstance(model, str) or model.count("/") != 1 or not model[0].isalnum():
        raise SpacetimeError(f"There is no folder {folder}, and that is no name of a model such as {MODEL}.")
    return _stored(model) or _download(model, progress)


def _stored(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        files = [try_to_load_from_cache(name, file) for file in _FILES]
    except ValueError as error:
        raise SpacetimeError(f"There is no folder {name}, and that is no name of a model such as {MODEL}.") from error
    return Path(str(files[0])).parent if all(isinstance(file, str) for file in files) else None


def _download(name: str, progress: Progress) -> Path:
    """The client reports from threads of its own. After Cancel it carries on, so that the next try finds the files."""
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    share = 0.0

    class Bar(tqdm):
        def __init__(self, *arguments: Any, name: Any = None, **options: Any) -> None:
            super().__init__(*arguments, **options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            nonlocal share
            super().update(n)
            share = min(self.n / self.total, 1) if self.total and self.total > 2**20 else share

    pool = ThreadPoolExecutor(1, "spacetime download")
    job = pool.submit(lambda: [hf_hub_download(name, file, tqdm_class=Bar) for file in _FILES])
    pool.shutdown(wait=False)
    while not wait([job], _REPORT_SECONDS).done:
        progress("Downloading SAM 2", share)
    try:
        return Path(job.result()[0]).parent
    except Exception as error:  # the client's errors share no base with those of its HTTP library
        raise SpacetimeError(
            f"{name} could not be downloaded ({type(error).__name__}). If this computer is offline, fetch "
            f"{' and '.join(_FILES)} from https://huggingface.co/{name} and choose their folder as the model."
        ) from error

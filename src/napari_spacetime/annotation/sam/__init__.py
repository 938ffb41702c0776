"""SAM 2 (Ravi et al. 2024) for Select and Follow. PyTorch is imported only when it is asked for."""

from napari_spacetime.annotation.sam.loading import DOWNLOAD_MB, MODEL, is_stored, load_method, require

__all__ = ["DOWNLOAD_MB", "MODEL", "is_stored", "load_method", "require"]

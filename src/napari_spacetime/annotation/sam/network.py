"""SAM 2's network, through `transformers`, on square pictures of any side."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import interpolate
from transformers import Sam2VideoConfig, Sam2VideoInferenceSession, Sam2VideoModel
from transformers.utils import logging

from napari_spacetime.errors import SpacetimeError

_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""ImageNet's, by which SAM 2 expects its pictures to be normalised."""
_STRIDES = (4, 8, 16)
"""Of the encoder's three planes of features."""
_REMEMBERED = 2
"""Frames that are remembered beside the drawn one. SAM 2 can take six, but each costs a tenth of a frame's time."""


def best_device() -> tuple[torch.device, torch.dtype]:
    """A GPU if there is one. Half precision only where the hardware has it, since it is slower elsewhere."""
    if torch.cuda.is_available():
        return torch.device("cuda"), torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float32
    if torch.backends.mps.is_available():
        return torch.device("mps"), torch.float32
    has_halves = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.device("cpu"), torch.bfloat16 if has_halves else torch.float32


class Network:
    """The model in `folder`, for pictures that are `side` pixels wide."""

    def __init__(self, folder: Path, side: int) -> None:
        self.side, (self.device, self.dtype) = side, best_device()
        had_bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        try:
            config: Any = Sam2VideoConfig.from_pretrained(folder, local_files_only=True)
            config.image_size = config.prompt_encoder_config.image_size = side
            config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in _STRIDES]
            config.memory_attention_rope_feat_sizes = [side // _STRIDES[-1]] * 2
            loaded: Any = Sam2VideoModel.from_pretrained(
                folder, config=config, dtype=self.dtype, use_safetensors=True, output_loading_info=True
            )
        except Exception as error:  # JSON, safetensors and the model's own checks each raise their own kind
            raise SpacetimeError(f"The files in {folder} are not a readable SAM 2 model: {error}") from error
        finally:
            logging.set_verbosity(verbosity)
            if had_bars:
                logging.enable_progress_bar()
        model, report = loaded
        if report["missing_keys"]:
            raise SpacetimeError(f"The model in {folder} is not SAM 2 for video, since it lacks some of its weights.")
        self.model = model.to(self.device).eval()

    def tensor(self, picture: np.ndarray) -> torch.Tensor:
        """A (y, x, channel) picture with values from 0 to 1, as the network takes it."""
        planes = self.resized(np.moveaxis(picture, -1, 0)).expand(1, 3, -1, -1)
        mean, spread = (torch.tensor(values, device=self.device)[:, None, None] for values in (_MEAN, _SPREAD))
        return ((planes - mean) / spread).to(self.dtype)

    def resized(self, planes: np.ndarray) -> torch.Tensor:
        """(channel, y, x) as (1, channel, side, side)."""
        values = torch.tensor(np.ascontiguousarray(planes, np.float32), device=self.device)[None]
        return interpolate(values, (self.side, self.side), mode="bilinear", antialias=True)

    @torch.inference_mode()
    def prompted(self, picture: np.ndarray, points: np.ndarray, kinds: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Three readings of a prompt as (3, side / 4, side / 4) log odds, and the IoU that SAM 2 expects of each.

        `points` are (y, x) from 0 to 1. Their `kinds` are 1 on the thing, 0 off it, and 2 and 3 for a box's corners.
        """
        model = self.model
        *details, features = model.get_image_embeddings(self.tensor(picture))
        places = torch.tensor(points[:, ::-1] * self.side - 0.5, dtype=torch.float32, device=self.device)[None, None]
        sparse, dense = model.get_prompt_embeddings(places, torch.tensor(kinds, device=self.device)[None, None])
        odds, expected, *_ = model.mask_decoder(
            image_embeddings=features,
            image_positional_embeddings=model.get_image_wide_positional_embeddings(),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=True,
            high_resolution_features=details,
        )
        return odds[0, 0].float().cpu().numpy(), expected[0, 0].float().cpu().numpy()


class Memory:
    """What SAM 2 remembers of one thing: the `picture` in which its `mask` was drawn, and the last few."""

    def __init__(self, network: Network, picture: np.ndarray, mask: np.ndarray) -> None:
        self._network, self._count = network, 0
        self._session = Sam2VideoInferenceSession(inference_device=network.device, dtype=network.dtype)
        self._session.add_mask_inputs(self._session.obj_id_to_idx(0), 0, network.resized(mask[None]) > 0.5)
        self._session.obj_with_new_inputs = [0]
        self.find(picture)

    def find(self, picture: np.ndarray) -> np.ndarray:
        """The thing in the next picture, as (side / 4, side / 4) log odds. They are all negative if it is not there."""
        session, now = self._session, self._count
        odds = self._network.model(session, now, self._network.tensor(picture)).pred_masks
        self._count += 1
        # A session keeps all that it is given. It reads only what is left here, and passes over frames that are gone.
        session.cache.clear_all()
        session.processed_frames = {}
        session.mask_inputs_per_obj[0].clear()
        session.frames_tracked_per_obj[0].clear()
        outputs = session.output_dict_per_obj[0]
        outputs["non_cond_frame_outputs"].pop(now - _REMEMBERED, None)
        for kept in outputs.values():
            kept.get(now, {}).pop("high_res_masks", None)
        return odds[0, 0].float().cpu().numpy()

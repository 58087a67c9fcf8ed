"""Pretrained models from Hugging Face or a folder. Only safetensors weights are read, and none of a model's code."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from nextwatch.store.errors import NextwatchError, lacking_extra

logger = logging.getLogger(__name__)

Vectors = NDArray[np.float32]

_MAX_TOKENS = 128
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "GIF")


class Encoder(ABC):
    """`column` is what it reads of a video."""

    column: ClassVar[str]
    default_model: ClassVar[str]
    batch_size: ClassVar[int]

    def __init__(self, model: str, preprocessor: str) -> None:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        try:
            import transformers
        except ImportError as error:
            raise lacking_extra("`embed`", "content") from error
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        # It would report the classifier, which is left out on purpose.
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        try:
            self._prepare = getattr(transformers, preprocessor).from_pretrained(model, trust_remote_code=False)
            self._network = transformers.AutoModel.from_pretrained(
                model, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
            )
            # Tells this model from any other, whatever they are called.
            self.fingerprint = self._unit([self._probe()])[0]
        except (OSError, ValueError, TypeError) as error:
            raise NextwatchError(
                f"{model} could not be loaded as a model for {self.column}s: {str(error).strip().splitlines()[0]} "
                f"Give --model a folder or a name on Hugging Face, such as {self.default_model}."
            ) from error

    def encode(self, values: Sequence[str]) -> Vectors:
        """A unit vector for each value, or zeros for one that cannot be read."""
        vectors = np.zeros((len(values), len(self.fingerprint)), np.float32)
        # Titles of a like length share a batch, and so need little padding.
        order = sorted(range(len(values)), key=lambda row: len(values[row]))
        for start in range(0, len(order), self.batch_size):
            rows = order[start : start + self.batch_size]
            if read := {row: item for row in rows if (item := self._read(values[row])) is not None}:
                vectors[list(read)] = self._unit(list(read.values()))
        return vectors

    def _unit(self, items: list[Any]) -> Vectors:
        with torch.inference_mode():
            return torch.nn.functional.normalize(self._pooled(items)).numpy()

    def _read(self, value: str) -> Any:
        return value

    @abstractmethod
    def _probe(self) -> Any: ...

    @abstractmethod
    def _pooled(self, items: list[Any]) -> torch.Tensor: ...


class Titles(Encoder):
    """The mean of the tokens' last states."""

    column = "title"
    default_model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    batch_size = 64

    def __init__(self, model: str) -> None:
        super().__init__(model, "AutoTokenizer")

    def _probe(self) -> str:
        return "A video about the sea"

    def _pooled(self, items: list[Any]) -> torch.Tensor:
        tokens = self._prepare(items, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt")
        return (self._network(**tokens).last_hidden_state * tokens["attention_mask"][:, :, None]).sum(dim=1)


class Thumbnails(Encoder):
    """The last layer's mean over the picture. Whoever posts a video names its file, so it must be in `folder`."""

    column = "thumbnail"
    default_model = "microsoft/resnet-50"
    batch_size = 16

    def __init__(self, model: str, folder: Path) -> None:
        self._folder = folder.resolve()
        super().__init__(model, "AutoImageProcessor")

    def _read(self, value: str) -> Any:
        from PIL import Image

        try:
            path = (self._folder / value).resolve()
            if path.is_relative_to(self._folder) and path.is_file():
                with Image.open(path, formats=_IMAGE_FORMATS) as image:
                    return self._pixels(image.convert("RGB"))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            logger.debug("The thumbnail %r cannot be read: %s", value, error)
        return None

    def _probe(self) -> Any:
        from PIL import Image

        return self._pixels(Image.radial_gradient("L").convert("RGB"))

    def _pixels(self, image: Any) -> torch.Tensor:
        return self._prepare(image, return_tensors="pt")["pixel_values"]

    def _pooled(self, items: list[Any]) -> torch.Tensor:
        states = self._network(pixel_values=torch.cat(items)).last_hidden_state
        # A CNN gives (pictures, channels, height, width), and a transformer (pictures, patches, channels).
        return states.mean(dim=(2, 3) if states.ndim == 4 else 1)

"""Which encoders are used. Light to import, as the configuration needs it before any data does."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field

from mscgl.base.files import refuse_uri
from mscgl.base.settings import Settings

NO_ENCODER = "none"
"""In place of an encoder's name: the column gets no features, though a text's words are still read."""


class EncoderSettings(Settings):
    """The frozen networks that turn texts and pictures into features."""

    text: str = Field("intfloat/e5-small-v2", min_length=1)
    """A transformers or sentence-transformers model: a hub name, `name@revision`, or a folder."""
    image: str = Field("timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k", min_length=1)
    """A timm or transformers model: a hub name, `name@revision`, or a folder."""
    choose: Literal["none", "small", "large"] = "small"
    """Which others are tried on a sample of the rows, in place of an encoder that you have not named."""
    prompt: str | None = None
    """What is put before each text. By default, what the model was trained with."""
    max_tokens: int = Field(128, ge=8)
    """Longer text is cut to this, or to the encoder's own limit if that is lower."""
    batch_size: int = Field(128, ge=1)
    """Texts or pictures in one unit of work, and so the most that an interruption loses."""
    cache: str | None = None
    """The folder that keeps encoded features. By default $MSCGL_CACHE, or else ~/.cache/mscgl."""
    gpu: bool = Field(True, exclude=True)
    """Whether a GPU may be used. `resources.gpus_per_trial=0` turns it off."""

    @property
    def cache_folder(self) -> Path:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "mscgl"
        folder = Path(self.cache or os.environ.get("MSCGL_CACHE") or usual)
        refuse_uri(folder)
        try:
            return folder.expanduser()
        except RuntimeError:  # a user with no home is given the root, as Docker does
            return Path(os.sep, *folder.parts[1:])

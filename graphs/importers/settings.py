"""The settings that importers read."""

from typing import Any, Self

from pydantic import Field

from mscgl.base.settings import Settings
from mscgl.graphs.encoders.settings import EncoderSettings
from mscgl.graphs.folders.settings import DataSettings


class DownloadSettings(Settings):
    """How `mscgl import --download` fetches pictures."""

    parallel: int = Field(8, ge=1, le=128)
    """Downloads at once."""
    timeout: float = Field(30, gt=0)
    """Seconds that one attempt at one picture may take."""
    attempts: int = Field(3, ge=1)
    """Tries after a time-out, a broken connection or a busy server."""
    max_mib: float = Field(20, gt=0, le=100)
    """A larger picture is not fetched."""


class ImportSettings(Settings):
    """`data` and `encoders` are the groups that `learn` has, so both commands share cached features."""

    data: DataSettings = DataSettings()
    encoders: EncoderSettings = EncoderSettings()
    downloads: DownloadSettings = DownloadSettings()

    def with_defaults(self, data: dict[str, Any]) -> Self:
        """With an earlier import's `data.*`, wherever these have only a default."""
        merged = DataSettings.model_validate(data | self.data.model_dump(exclude_defaults=True))
        return self.model_copy(update={"data": merged})

"""The settings that importers read."""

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

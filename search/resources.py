"""The settings that say where trials run. They never change what a run folder means."""

from pydantic import Field, field_validator

from mscgl.base.settings import Settings


class ResourceSettings(Settings):
    """Workers and devices."""

    workers: int | None = Field(None, ge=1)
    """Trials at once. Empty: as many as fit. With 1, on a CPU, a seed repeats its predictions."""
    cpus_per_trial: int = Field(1, ge=1)
    """Cores, and so threads, for each trial."""
    gpus_per_trial: float | None = Field(None, ge=0)
    """A whole number, or a fraction to put several trials on a GPU. Empty: up to four, as they fit."""
    memory_gib_per_trial: float | None = Field(None, ge=0)
    """What a trial asks Ray for. Empty: on a cluster, the largest task's estimate."""
    wait_seconds: float = Field(600, gt=0)
    """How long to wait for a machine that can run a trial, before giving up."""
    retries: int = Field(3, ge=0)
    """How often a trial whose process or machine died is run again."""

    @field_validator("gpus_per_trial")
    @classmethod
    def _whole_or_fraction(cls, gpus: float | None) -> float | None:
        if gpus and gpus > 1 and gpus != int(gpus):
            raise ValueError("must be a whole number, or a fraction below 1")
        return gpus

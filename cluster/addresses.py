"""Where a command finds a cluster. Importing this does not import Ray."""

import os
import sys
from pathlib import Path


def launcher_file() -> Path:
    """Where `ray up` leaves the cluster's configuration on a head."""
    return Path.home() / "ray_bootstrap_config.yaml"


def has_cluster() -> bool:
    """Whether a command with no address would join one, or a Ray that this process has started."""
    started = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return started or bool(os.environ.get("RAY_ADDRESS")) or launcher_file().exists()

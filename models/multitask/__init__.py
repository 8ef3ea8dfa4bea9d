"""The multi-task network (Holtz et al. 2019)."""

import warnings

from mscgl.base.devices import allow_no_temporary_folder

allow_no_temporary_folder()
with warnings.catch_warnings():
    # PyG scripts a few classes as it loads, and torch would warn every user about that.
    warnings.filterwarnings("ignore", ".*torch.jit.script", FutureWarning)
    import torch_geometric.nn  # noqa: F401

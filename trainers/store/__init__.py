"""The parameter store. It needs neither torch nor Ray."""

from mscgl.trainers.store.parameter_store import ParameterStore
from mscgl.trainers.store.sharing import StoreSettings

__all__ = ["ParameterStore", "StoreSettings"]

"""Continual learning on multimodal graphs.

    run = mscgl.learn("stream", out="run")
    run.predict("stream/1-shoes")

The public names are in `__init__.pyi`. They load when first used, so importing this package is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

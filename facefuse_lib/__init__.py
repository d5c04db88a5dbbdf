"""3D face recognition and biometric fusion: the algorithms of the FaceFuse book.

The usual names are here, as in ``from facefuse_lib import Recogniser``. `__init__.pyi` lists
them, and each is imported when it is first used. The rest are in the subpackages::

    data -> registration -> features, matchers -> fusion -> evaluation -> studies -> viz
"""

import lazy_loader

__version__ = "0.3.0.dev0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

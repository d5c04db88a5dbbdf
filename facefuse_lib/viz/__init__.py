"""Figures, explorers and exercise checks. This package contains no algorithm.

`__init__.pyi` lists the exported names. Each is imported on first use, so that the Matplotlib
plots load neither Plotly nor IPython.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

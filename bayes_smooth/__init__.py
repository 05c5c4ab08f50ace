"""Smoothing with honest uncertainty: penalized splines as mixed models, with λ integrated out."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so a short run loads only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

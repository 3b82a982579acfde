"""Breast-cancer microscopy from images to a validated classifier. Research software only."""

import lazy_loader

__version__ = "0.4.0"

# The stub beside this file lists the public names. Each is imported on first use, so that `--help`
# and worker processes start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

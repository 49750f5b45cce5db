"""Value-function approximation for reinforcement learning in JAX.

Names load on first use, so importing the package starts no back end and changes no setting.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

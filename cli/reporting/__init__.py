"""The HTML report: its page, its charts, and a module for each thing that it shows."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["writing"])

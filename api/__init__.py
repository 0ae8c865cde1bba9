"""From raw shop logs to next-item recommendations.

```python
import mgmi

store = mgmi.build("events", "log.csv", "out")
run = mgmi.fit(store)
mgmi.Recommender.load(run).recommend(["sku-1", "sku-2"], k=5)
```

Each name is imported on first use, so `import mgmi` itself loads no torch.
"""

import lazy_loader

from mgmi._wiring import connect_layers

# The stub beside this file lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

connect_layers()

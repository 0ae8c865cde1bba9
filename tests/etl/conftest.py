from itertools import count

import pytest

from mgmi.etl import build


@pytest.fixture
def built(tmp_path):
    """Build from text, bytes, or a dict of them by file name. All sessions train, unless told."""
    numbers = count()

    def build_from(files, source="events", **settings):
        folder = tmp_path / str(next(numbers))
        for name, content in (files if isinstance(files, dict) else {"log.csv": files}).items():
            path = folder / "raw" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        if "catalog" in settings:
            settings["catalog"] = folder / "raw" / settings["catalog"]
        if not {"protocol", "test_days"} & set(settings):
            settings.setdefault("split", "100/0/0")
        return build(source, folder / "raw", folder / "out", **settings)

    return build_from

"""The identity of the code that fits a run. A release number does not change with an edit."""

import hashlib
from pathlib import Path


def source_hash(*folders: Path) -> str:
    """Hash the Python files under the folders, by their content and their place in the folder."""
    digest = hashlib.sha256()
    for folder in folders:
        for file in sorted(folder.rglob("[!.]*.py")):
            digest.update(file.relative_to(folder).as_posix().encode() + b"\0")
            digest.update(file.read_bytes() + b"\0")
    return digest.hexdigest()[:16]


# Taken on import: a later edit does not change the code that this process runs.
CODE = source_hash(*(Path(__file__).parents[2] / name for name in ("features", "model")))

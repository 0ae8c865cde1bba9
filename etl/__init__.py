"""Raw files to a store."""

from mgmi.etl.building import build
from mgmi.etl.sampling import sample
from mgmi.etl.settings import Settings
from mgmi.etl.tags import read_tags

__all__ = ["Settings", "build", "read_tags", "sample"]

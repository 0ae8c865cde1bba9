"""Raw files to a store."""

from mgmi.etl.building import build
from mgmi.etl.inputs.taggings import read_tags
from mgmi.etl.sampling import sample
from mgmi.etl.settings import Settings

__all__ = ["Settings", "build", "read_tags", "sample"]

from .building import build as build
from .inputs.taggings import read_tags as read_tags
from .sampling import sample as sample
from .settings import Settings as Settings

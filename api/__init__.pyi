from .etl.building import build as build
from .features.errors import InputError as InputError
from .features.store.store import Store as Store
from .model.serving.recommender import Recommender as Recommender
from .model.training.fit import fit as fit

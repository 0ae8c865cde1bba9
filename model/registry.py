"""The table of models. A new model is one file, and one line here."""

from mgmi.features.errors import InputError
from mgmi.model.base import Model
from mgmi.model.counting import Pop, SessionPop
from mgmi.model.nearest import Sknn, Stan
from mgmi.model.networks.cohhn import CoHhn
from mgmi.model.networks.dhcn import Dhcn
from mgmi.model.networks.gru4rec import Gru4Rec
from mgmi.model.networks.lessr import Lessr
from mgmi.model.networks.mgmi import Mgmi
from mgmi.model.networks.narm import Narm
from mgmi.model.networks.sasrec import SasRec
from mgmi.model.networks.sr_gnn import SrGnn
from mgmi.model.networks.stamp import Stamp, Stmo, Stmp

MODELS: dict[str, type[Model]] = {
    "mgmi": Mgmi,
    "pop": Pop,
    "s-pop": SessionPop,
    "sknn": Sknn,
    "stan": Stan,
    "gru4rec": Gru4Rec,
    "narm": Narm,
    "sr-gnn": SrGnn,
    "lessr": Lessr,
    "dhcn": Dhcn,
    "cohhn": CoHhn,
    "stmo": Stmo,
    "stmp": Stmp,
    "stamp": Stamp,
    "sasrec": SasRec,
}


def model_class(name: str) -> type[Model]:
    if name not in MODELS:
        raise InputError(f'there is no model "{name}". There are: {", ".join(MODELS)}.')
    return MODELS[name]

from . import errors as errors
from . import signal_table as signal_table
from . import tag_store as tag_store
from .store.store import Store as Store

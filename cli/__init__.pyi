from . import bulk as bulk
from . import reporting as reporting
from . import server as server

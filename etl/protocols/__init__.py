"""Which sessions are kept, and how they are split: each protocol is a sequence of shared steps.

A protocol takes the table `clicks`, and leaves it with the column `split_num`.
"""

from collections.abc import Callable

from mgmi.etl.job import Job
from mgmi.etl.protocols import by_time, cohhn, leave_one_out, srgnn
from mgmi.etl.sources.log import Log

PROTOCOLS: dict[str, Callable[[Job, Log], None]] = {
    "time": by_time.split,
    "cohhn": cohhn.split,
    "srgnn": srgnn.split,
    "leave-one-out": leave_one_out.split,
}

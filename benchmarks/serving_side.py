"""Time `recommend` in any release: for each line of sessions on stdin, print their milliseconds."""

import json
import sys
from time import perf_counter

from mgmi.model import Recommender

recommender = Recommender.load(sys.argv[1])
for line in sys.stdin:
    times = []
    for items in json.loads(line):
        start = perf_counter()
        assert len(recommender.recommend(items)) == 20
        times.append(1000 * (perf_counter() - start))
    print(json.dumps(times), flush=True)

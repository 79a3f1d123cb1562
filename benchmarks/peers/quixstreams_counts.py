"""The same counts in Quix Streams, in memory: its own state store is several times slower."""

import json
import sys
import uuid
from collections import Counter

from quixstreams import Application

counts = Counter()


def count(row):
    counts[row["ts"] // 60, row["gender"], row["race"], row["tier"], row["decision"]] += 1


app = Application(
    sys.argv[1], consumer_group=uuid.uuid4().hex, auto_offset_reset="earliest", loglevel=None
)
app.dataframe(app.topic(sys.argv[2])).update(count)
app.run(count=int(sys.argv[3]), collect=False)
print(json.dumps([[*key[1:], n] for key, n in counts.items()]))

"""Counts by minute, groups and decision in Bytewax. Arguments: brokers, topic, events."""

import json
import sys

import bytewax.operators as op
import msgspec
from bytewax.connectors.kafka import KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.testing import TestingSink, run_main

decode = msgspec.json.Decoder().decode


def key(message):
    row = decode(message.value)
    return f"{row['ts'] // 60} {row['gender']} {row['race']} {row['tier']} {row['decision']}"


flow, counts = Dataflow("counts"), []
source = KafkaSource([sys.argv[1]], [sys.argv[2]], tail=False, batch_size=2000)
op.output("out", op.count_final("count", op.input("in", flow, source), key), TestingSink(counts))
run_main(flow)
print(json.dumps([[*name.split()[1:], n] for name, n in counts]))

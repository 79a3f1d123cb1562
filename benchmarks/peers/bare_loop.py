"""kafka-python only reading: no decoding and no counting."""

import sys

from kafka import KafkaConsumer

consumer = KafkaConsumer(sys.argv[2], bootstrap_servers=sys.argv[1], auto_offset_reset="earliest")
left = int(sys.argv[3])
while left:
    left -= sum(map(len, consumer.poll(1000, 5000).values()))

"""What the consumer loop relies on, for each client."""

import time
from contextlib import closing

import pytest
from confluent_kafka import Producer, TopicPartition

from monitor.config.kafka import Kafka
from monitor.errors import InputError, SourceUnavailableError
from monitor.sources.kafka import sample
from monitor.sources.kafka.client import Letter, Partition, connect
from tests.services.programs import free_port, wait_for

pytestmark = pytest.mark.parametrize("name", ["kafka-python", "confluent"])


def settings_for(broker, name, topic, **changes):
    return Kafka(
        **{
            "bootstrap_servers": broker.bootstrap_servers,
            "topics": [topic],
            "client": name,
            "group_id": f"group-{topic}",
            "options": broker.client_options(name),
        }
        | changes
    )


@pytest.fixture
def topic(kafka):
    return kafka.create_topic(2)


@pytest.fixture
def client(kafka, name, topic):
    with closing(connect(settings_for(kafka, name, topic))) as opened:
        yield opened


def read_to(client, partition, start, end):
    messages = []
    with closing(client.open({partition: start})) as reader:

        def reached():
            messages.extend(reader.poll(0.1))
            return reader.positions()[partition] >= end

        wait_for(reached, "the end of the log")
    return messages


def values(client, messages):
    return [client.parts.value(message) for message in messages]


def test_reader_starts_at_the_offset_given(kafka, client, topic):
    kafka.produce(topic, [b"a", b"b", b"c"], partition=1)
    partition = Partition(topic, 1)
    assert client.bounds([partition]) == {partition: (0, 3)}
    assert values(client, read_to(client, partition, 1, 3)) == [b"b", b"c"]


def test_position_of_an_idle_partition_stays_where_it_was_opened(kafka, client, topic):
    kafka.produce(topic, [b"a", b"b"], partition=0)
    with closing(client.open({Partition(topic, 0): 2})) as reader:
        assert reader.poll(0.5) == []
        assert reader.positions() == {Partition(topic, 0): 2}


def test_message_parts_and_a_tombstone_come_through(kafka, client, topic):
    before = time.time()
    kafka.produce(topic, [b"abc", None], partition=0, key=b"k", headers=[("h", b"1")])
    first, tombstone = read_to(client, Partition(topic, 0), 0, 2)
    parts = client.parts
    assert (parts.topic(first), parts.partition(first), parts.offset(tombstone)) == (topic, 0, 1)
    assert parts.copy(first) == (b"k", b"abc", [("h", b"1")])
    assert (parts.size(first), parts.value(tombstone)) == (3, None)
    assert before - 1 < next(iter(parts.milliseconds([first]))) / 1000 <= time.time()


@pytest.mark.parametrize("compression", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_batches_are_read(kafka, client, topic, compression):
    producer = Producer(
        {"bootstrap.servers": kafka.bootstrap_servers, "compression.type": compression}
    )
    producer.produce(topic, b"x" * 5000, partition=0)
    assert producer.flush(30) == 0
    assert values(client, read_to(client, Partition(topic, 0), 0, 1)) == [b"x" * 5000]


def test_offset_beyond_the_end_is_an_error_and_no_replay(kafka, client, topic):
    kafka.produce(topic, [b"a"], partition=0)
    with (
        closing(client.open({Partition(topic, 0): 50})) as reader,
        pytest.raises(SourceUnavailableError),
    ):
        wait_for(lambda: reader.poll(0.1), "an error")


def test_aborted_records_are_hidden_and_passed(real_kafka, client, topic):
    producer = Producer(
        {"bootstrap.servers": real_kafka.bootstrap_servers, "transactional.id": topic}
    )
    producer.init_transactions(60)
    for value, finish in (
        (b"kept", producer.commit_transaction),
        (b"no", producer.abort_transaction),
    ):
        producer.begin_transaction()
        producer.produce(topic, value, partition=0)
        producer.flush(30)
        finish(30)
    assert values(client, read_to(client, Partition(topic, 0), 0, 4)) == [b"kept"]


def test_describe_creates_nothing_and_tells_a_recreated_topic(real_kafka, client, topic):
    before = client.describe([topic, "never-made"])
    assert list(before) == [topic]
    assert before[topic].led == {0: True, 1: True}
    real_kafka.delete_topic(topic)
    real_kafka.create_topic(name=topic)
    assert client.describe([topic])[topic].id not in ("", before[topic].id)
    assert client.describe(["never-made"]) == {}


def test_both_clients_give_a_topic_the_same_id(real_kafka, name, client, topic):
    other = "confluent" if name == "kafka-python" else "kafka-python"
    with closing(connect(settings_for(real_kafka, other, topic))) as second:
        assert second.describe([topic]) == client.describe([topic])


def test_members_of_a_group_divide_the_partitions(real_kafka, name, client, topic):
    assert wait_for(lambda: client.share([topic])) == {Partition(topic, 0), Partition(topic, 1)}
    with closing(connect(settings_for(real_kafka, name, topic))) as second:

        def divided():
            first_share, second_share = client.share([topic]), second.share([topic])
            return len(first_share) == len(second_share) == 1 and first_share != second_share

        wait_for(divided, "a partition each")
    wait_for(lambda: len(client.share([topic])) == 2, "the leaver's partition")


@pytest.mark.parametrize("member", [False, True])
def test_reported_offsets_reach_lag_tools(real_kafka, client, topic, member):
    from confluent_kafka import Consumer

    real_kafka.produce(topic, [b"a"] * 7, partition=0)
    config = {"bootstrap.servers": real_kafka.bootstrap_servers, "group.id": f"group-{topic}"}
    with closing(Consumer(config)) as tool:

        def reported():
            if member and not client.share([topic]):
                return False
            client.report({Partition(topic, 0): 5})
            return tool.committed([TopicPartition(topic, 0)], 30)[0].offset == 5

        wait_for(reported, "the group's offset")


def test_sent_letters_can_be_sampled(kafka, name, client, topic):
    letters = [Letter(b"k", b"%d" % number, [("why", b"test")]) for number in range(5)]
    client.send(topic, letters)
    assert sample(settings_for(kafka, name, topic), 100) == letters


def test_tls_and_scram_connect(real_kafka, name, topic):
    real_kafka.produce(topic, [b"secret"])
    options = real_kafka.secure_options(name)
    secure = settings_for(
        real_kafka, name, topic, bootstrap_servers=real_kafka.secure_servers, options=options
    )
    assert [letter.value for letter in sample(secure, 10)] == [b"secret"]


def test_wrong_password_is_refused_and_never_shown(real_kafka, name, topic, caplog):
    options = real_kafka.secure_options(name, "not-the-password")
    secure = settings_for(
        real_kafka, name, topic, bootstrap_servers=real_kafka.secure_servers, options=options
    )
    with pytest.raises(InputError) as refusal:
        sample(secure, 10)
    assert "not-the-password" not in f"{refusal.value} {caplog.text} {secure!r}"


def test_absent_broker_is_a_reason_to_wait(name):
    settings = Kafka(bootstrap_servers=f"127.0.0.1:{free_port()}", topics="t", client=name)
    with closing(connect(settings)) as client, pytest.raises(SourceUnavailableError):
        client.describe(["t"])


@pytest.mark.parametrize("option", ["no.such.option", "enable.auto.commit", "isolation_level"])
def test_wrong_option_is_refused_by_name(name, option):
    settings = Kafka(
        bootstrap_servers="127.0.0.1:1", topics="t", client=name, options={option: "1"}
    )
    with pytest.raises(InputError, match=option):
        connect(settings)

"""What the consumer loop relies on, for each client."""

import base64
import json
import time
from contextlib import closing

import pytest
from confluent_kafka import Producer, TopicPartition
from kafka.net.sasl.oauth import AbstractTokenProvider

from monitor.config.settings import Kafka
from monitor.errors import InputError, SourceUnavailableError
from monitor.sources.kafka import confluent, connect, sample
from monitor.sources.kafka.client import Letter, Partition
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


def secure_settings(broker, name, topic, options):
    return settings_for(
        broker, name, topic, bootstrap_servers=broker.secure_servers, options=options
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
            messages.extend(reader.poll(0.1).messages)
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
        assert reader.poll(0.5).messages == []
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
        wait_for(lambda: reader.poll(0.1).messages, "an error")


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
    assert sorted(before[topic].led) == [(topic, 0), (topic, 1)]
    real_kafka.delete_topic(topic)
    real_kafka.create_topic(name=topic)
    assert client.describe([topic])[topic].id not in ("", before[topic].id)
    assert client.describe(["never-made"]) == {}


def test_both_clients_give_a_topic_the_same_id(real_kafka, name, client, topic):
    other = "confluent" if name == "kafka-python" else "kafka-python"
    with closing(connect(settings_for(real_kafka, other, topic))) as second:
        assert second.describe([topic])[topic].id == client.describe([topic])[topic].id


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
    secure = secure_settings(real_kafka, name, topic, options)
    assert [letter.value for letter in sample(secure, 10)] == [b"secret"]


def test_a_wrong_password_is_named_as_the_cause_and_never_shown(real_kafka, name, topic, caplog):
    options = real_kafka.secure_options(name, "not-the-password")
    secure = secure_settings(real_kafka, name, topic, options)
    with pytest.raises(InputError, match=r"(?i)authentication") as refusal:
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


def read_all(client, partition, end):
    """The values that were read, and the offset and reason of what was not."""
    found, unreadable = [], []
    with closing(client.open({partition: 0})) as reader:

        def reached():
            polled = reader.poll(0.1)
            found.extend(value[:10] for value in values(client, polled.messages))
            unreadable.extend((record.offset, record.reason) for record in polled.unreadable)
            return reader.positions()[partition] >= end

        wait_for(reached, "the end of the log")
    return found, unreadable


def test_a_header_name_in_latin_1_costs_no_other_record(real_kafka, name, client, topic):
    real_kafka.produce_with_latin_1_header(topic, [b"before", b"odd", b"after"])
    found, unreadable = read_all(client, Partition(topic, 0), 3)
    if name == "kafka-python":
        assert (found, unreadable) == ([b"before", b"after"], [(1, "bad_header")])
    else:
        letters = sample(settings_for(real_kafka, name, topic), 10)
        assert letters[1] == (None, b"odd", ())


def produce_far_packed(broker, topic, batch_size):
    roomy = {"message.max.bytes": 10**9, "batch.size": batch_size, "linger.ms": 5000}
    producer = Producer(
        {"bootstrap.servers": broker.bootstrap_servers, "compression.type": "zstd"} | roomy
    )
    producer.list_topics(topic, 30)
    for value in (b"before", b" " * 110_000_000, b"after"):
        producer.produce(topic, value, partition=0)
    assert producer.flush(60) == 0


@pytest.mark.parametrize("batch_size", [1 << 20, 1 << 29], ids=["alone", "among others"])
def test_a_record_that_unpacks_far_costs_no_other_record(
    real_kafka, name, client, topic, batch_size
):
    produce_far_packed(real_kafka, topic, batch_size)
    found, unreadable = read_all(client, Partition(topic, 0), 3)
    if name == "confluent" and batch_size > 1 << 20:  # the decoder then rejects it
        assert (found, unreadable) == ([b"before", b" " * 10, b"after"], [])
    else:
        assert (found, unreadable) == ([b"before", b"after"], [(1, "too_large")])


def test_a_batch_past_all_room_is_rejected_record_by_record(
    real_kafka, name, client, topic, monkeypatch
):
    monkeypatch.setattr(confluent, "_ROOMY", {"receive.message.max.bytes": 100_000_001})
    produce_far_packed(real_kafka, topic, 1 << 29)
    real_kafka.produce(topic, [b"later"], partition=0)
    expected = {
        "confluent": ([b"later"], [(offset, "unreadable_batch") for offset in range(3)]),
        "kafka-python": ([b"before", b"after", b"later"], [(1, "too_large")]),
    }
    assert read_all(client, Partition(topic, 0), 4) == expected[name]


@pytest.mark.parametrize("granted", [(), ("DESCRIBE",)])
def test_a_topic_that_acls_deny_is_named_with_the_remedy(real_kafka, name, topic, granted):
    real_kafka.produce(topic, [b"a"])
    real_kafka.allow(topic, "READ", user="another")
    real_kafka.allow(topic, *granted)
    options = real_kafka.secure_options(name)
    secure = secure_settings(real_kafka, name, topic, options)
    with pytest.raises(InputError, match=f"ACLs deny this user the topic '{topic}'; grant Read"):
        sample(secure, 10)
    real_kafka.allow(topic, "READ")
    assert len(sample(secure, 10)) == 1


def test_a_certificate_that_is_not_trusted_is_named_as_the_cause(real_kafka, name, topic):
    options = {
        key: value for key, value in real_kafka.secure_options(name).items() if "ssl" not in key
    }
    secure = secure_settings(real_kafka, name, topic, options)
    with pytest.raises(InputError, match="certificate"):
        sample(secure, 10)


def unsigned_token(_config=None):
    expiry = time.time() + 3600
    parts = ({"alg": "none"}, {"sub": "fairmon", "iat": int(time.time()), "exp": expiry})
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
    return b".".join(encoded).decode() + ".", expiry


class Tokens(AbstractTokenProvider):
    def token(self):
        return unsigned_token()[0]


def test_oauthbearer_takes_its_tokens_from_code_that_the_options_name(real_kafka, name, topic):
    real_kafka.produce(topic, [b"secret"])
    ca = str(real_kafka.ca_file)
    options = {
        "kafka-python": {
            "security_protocol": "SASL_SSL",
            "ssl_cafile": ca,
            "sasl_mechanism": "OAUTHBEARER",
            "sasl_oauth_token_provider": f"{__name__}:Tokens",
        },
        "confluent": {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": ca,
            "sasl.mechanism": "OAUTHBEARER",
            "oauth_cb": f"{__name__}:unsigned_token",
        },
    }[name]
    secure = secure_settings(real_kafka, name, topic, options)
    assert [letter.value for letter in sample(secure, 10)] == [b"secret"]


def test_a_token_in_place_of_its_provider_is_refused_and_not_shown(name):
    option = {"kafka-python": "sasl_oauth_token_provider", "confluent": "oauth_cb"}[name]
    settings = Kafka(
        bootstrap_servers="127.0.0.1:1", topics="t", client=name, options={option: "eyJs3cret"}
    )
    with pytest.raises(InputError, match=option) as refusal:
        connect(settings)
    assert "s3cret" not in str(refusal.value)


def test_a_group_that_acls_deny_is_named_until_it_is_allowed(real_kafka, name, topic):
    secure = secure_settings(real_kafka, name, topic, real_kafka.secure_options(name))
    real_kafka.allow(secure.group_id, "READ", user="another", resource="GROUP")
    with closing(connect(secure)) as member:

        def share_or_problem():
            try:
                return member.share([topic])
            except SourceUnavailableError as error:
                return str(error)

        assert f"ACLs deny this user the group '{secure.group_id}'" in wait_for(share_or_problem)
        real_kafka.allow(secure.group_id, "READ", resource="GROUP")
        wait_for(lambda: share_or_problem() == {Partition(topic, 0), Partition(topic, 1)})

"""A Kafka broker: Apache Kafka, or without Java confluent-kafka's mock cluster."""

import shutil
import uuid
from contextlib import closing

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)
from kafka import KafkaProducer

from scripts.local_kafka import PROGRAMS, LocalKafka
from tests.services.programs import ALL_REQUIRED, require, wait_for


class Topics:
    """What tests do on either kind of broker."""

    def confluent_admin(self):
        return AdminClient({"bootstrap.servers": self.bootstrap_servers})

    def partitions(self, topic):
        """The partitions that have a leader."""
        admin = self.confluent_admin()
        found = admin.list_topics(topic, timeout=30).topics[topic].partitions
        return sorted(number for number, partition in found.items() if partition.leader >= 0)

    def produce(self, topic, values, **message):
        """Returns once all of `values` are in the log. `message`: partition, key, headers."""
        failures = []
        producer = Producer(
            {
                "bootstrap.servers": self.bootstrap_servers,
                "enable.idempotence": True,
                "queue.buffering.max.messages": 0,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: failures.append(error),
            }
        )
        for value in values:
            producer.produce(topic, value, **message)
        assert producer.flush(60) == 0
        assert not any(failures)


class RealKafka(Topics, LocalKafka):
    real = True

    def client_options(self, client):
        return {}

    def create_topic(self, partitions=1, name=None, config=None):
        name = name or f"decisions-{uuid.uuid4().hex[:8]}"
        admin = self.confluent_admin()
        admin.create_topics([NewTopic(name, partitions, config=config or {})])[name].result(30)
        wait_for(lambda: len(self.partitions(name)) == partitions, "the topic's leaders")
        return name

    def secure_options(self, client, password=None):
        names = "security.protocol sasl.mechanism sasl.username sasl.password ssl.ca.location"
        if client == "kafka-python":
            names = "security_protocol sasl_mechanism sasl_plain_username sasl_plain_password"
            names += " ssl_cafile"
        given = (
            "SASL_SSL",
            "SCRAM-SHA-512",
            self.user,
            password or self.password,
            str(self.ca_file),
        )
        return dict(zip(names.split(), given, strict=True))

    def allow(self, name, *operations, user="fairmon", resource="TOPIC"):
        """From its first ACL on, a topic or group is closed to all that no ACL allows."""
        admin = self.confluent_admin()
        for operation in operations:
            rule = (
                ResourceType[resource],
                name,
                ResourcePatternType.LITERAL,
                f"User:{user}",
                "*",
                AclOperation[operation],
                AclPermissionType.ALLOW,
            )
            [created] = admin.create_acls([AclBinding(*rule)]).values()
            created.result(30)
            wait_for(lambda rule=rule: admin.describe_acls(AclBindingFilter(*rule)).result(30))

    def produce_with_latin_1_header(self, topic, values):
        """One batch, whose second record has the header. Neither client will write that unaided."""

        class Latin1(str):
            def encode(self, *_):
                return super().encode("latin-1")

        with closing(
            KafkaProducer(bootstrap_servers=self.bootstrap_servers, linger_ms=5000)
        ) as producer:
            for at, value in enumerate(values):
                producer.send(
                    topic, value, headers=[(Latin1("café"), b"1")] * (at == 1), partition=0
                )
            producer.flush(30)

    def delete_topic(self, name):
        admin = self.confluent_admin()
        admin.delete_topics([name])[name].result(30)
        wait_for(lambda: not self.partitions(name), "the topic to go")


class MockKafka(Topics):
    """Keeps a few MB a partition, gives every topic four partitions, and cannot be stopped."""

    real = False

    def __init__(self):
        self._owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self._owner.list_topics(timeout=30).brokers.values()
        self.bootstrap_servers = f"{broker.host}:{broker.port}"

    def client_options(self, client):
        return {"api_version": "2.3"} if client == "kafka-python" else {}

    def create_topic(self, partitions=1):
        name = f"decisions-{uuid.uuid4().hex[:8]}"
        assert len(self._owner.list_topics(name, timeout=30).topics[name].partitions) >= partitions
        return name


@pytest.fixture(scope="session")
def kafka_server(tmp_path_factory):
    for program in PROGRAMS:
        require(program, install="Java 17 and Maven")
    broker = RealKafka(tmp_path_factory.mktemp("kafka"), secure=True)
    broker.start()
    yield broker
    broker.kill()


@pytest.fixture
def real_kafka(kafka_server):
    """Apache Kafka, shared by all tests. A test may stop it; the next finds it running."""
    kafka_server.start()
    return kafka_server


@pytest.fixture
def kafka(request):
    if ALL_REQUIRED or all(map(shutil.which, PROGRAMS)):
        return request.getfixturevalue("real_kafka")
    return MockKafka()

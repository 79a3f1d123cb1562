"""Runs one Apache Kafka node on loopback, from its jars on Maven Central. Needs Java 17 and Maven.

.venv/bin/python scripts/local_kafka.py --topic decisions
"""

import argparse
import hashlib
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.errors import KafkaError, TopicAlreadyExistsError

POM = Path(__file__).with_name("kafka.pom.xml")
CACHE = Path(__file__).parents[1] / ".cache"
PROGRAMS = ("java", "keytool", "mvn")
STARTUP_SECONDS = 120

_QUICK_AND_SMALL = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
_ONE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 2**22,
    "broker.heartbeat.interval.ms": 500,
}


def fetch_jars() -> Path:
    """The folder of Kafka's jars, which is downloaded once for each version of the pom."""
    jars = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    if not jars.is_dir():
        CACHE.mkdir(exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=CACHE))
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", POM, *goal], check=True)
        try:
            partial.rename(jars)
        except OSError:  # another process fetched them first
            shutil.rmtree(partial)
    return jars


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in held]


class LocalKafka:
    """A broker that keeps its records in `folder`, and its ports from one start to the next.

    With `secure`, a second listener takes TLS with SASL: SCRAM-SHA-512, or OAUTHBEARER with
    unsigned tokens. ACLs then apply to that listener's users, on the topics that have any.
    """

    user = "fairmon"

    def __init__(self, folder: Path, port: int | None = None, secure: bool = False) -> None:
        self.folder = folder.resolve()
        self.secure = secure
        self.log = self.folder / "kafka.log"
        self.ca_file = self.folder / "certificate.pem"
        self.password_file = self.folder / "password"
        plain, tls, controller = free_ports(3)
        self.bootstrap_servers = f"127.0.0.1:{port or plain}"
        self.secure_servers = f"127.0.0.1:{tls}"
        self._controller = f"127.0.0.1:{controller}"
        self._properties = self.folder / "server.properties"
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def password(self) -> str:
        return self.password_file.read_text()

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Returns once the broker answers a metadata request."""
        if self.running:
            return
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        java = ["java", *_QUICK_AND_SMALL, "-Dlog4j2.level=WARN", "-cp", f"{fetch_jars()}/*"]
        if not (self.folder / "records").exists():
            self._format(java)
        self._write_properties()
        with self.log.open("ab") as log:
            command = [*java, "kafka.Kafka", str(self._properties)]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + STARTUP_SECONDS
        while not self._answers():
            if not self.running or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start:\n{self.log.read_text()[-2000:]}")
            time.sleep(0.2)

    def stop(self) -> None:
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def wait(self) -> None:
        if self._process:
            self._process.wait()

    def admin(self) -> closing[KafkaAdminClient]:
        return closing(KafkaAdminClient(bootstrap_servers=self.bootstrap_servers))

    def _end(self, how: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(how)
        self.wait()

    def _answers(self) -> bool:
        host, port = self.bootstrap_servers.split(":")
        try:
            # A closed port is found at once this way; the client would retry it for long.
            socket.create_connection((host, int(port))).close()
            with self.admin() as admin:
                return bool(admin.describe_cluster()["brokers"])
        except (OSError, KafkaError):
            return False

    def _format(self, java: list[str]) -> None:
        self.password_file.write_text(secrets.token_hex(16))
        keytool = ["keytool", "-keystore", "keystore.p12", "-storepass:file", "password"]
        subject = ["-dname", "CN=localhost", "-ext", "san=ip:127.0.0.1,dns:localhost"]
        self._run(*keytool, "-genkeypair", "-keyalg", "EC", "-validity", "3650", *subject)
        self._run(*keytool, "-exportcert", "-rfc", "-file", str(self.ca_file))
        self._write_properties()
        self._run(
            *java,
            "kafka.tools.StorageTool",
            "format",
            f"--cluster-id={secrets.token_hex(11)}",
            f"--config={self._properties}",
            f"--add-scram=SCRAM-SHA-512=[name={self.user},password={self.password}]",
        )

    def _run(self, *command: str) -> None:
        with self.log.open("ab") as log:
            if subprocess.run(command, cwd=self.folder, stdout=log, stderr=log).returncode:
                raise RuntimeError(f"{command[0]} failed:\n{self.log.read_text()[-2000:]}")

    def _write_properties(self) -> None:
        listeners = f"PLAINTEXT://{self.bootstrap_servers},CONTROLLER://{self._controller}"
        properties = _ONE_NODE | {
            "listeners": listeners,
            # A static quorum, so that the controller may take another port at the next run.
            "controller.quorum.voters": f"1@{self._controller}",
            "log.dirs": self.folder / "records",
        }
        if self.secure:
            properties |= {
                "listeners": f"{listeners},SASL_SSL://{self.secure_servers}",
                "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
                "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
                    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
                    ' unsecuredLoginStringClaim_sub="broker";'
                ),
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "allow.everyone.if.no.acl.found": "true",
                "super.users": "User:ANONYMOUS",
                "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                    "org.apache.kafka.common.security.scram.ScramLoginModule required;"
                ),
                "ssl.keystore.type": "PKCS12",
                "ssl.keystore.location": self.folder / "keystore.p12",
                "ssl.keystore.password": self.password,
            }
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in properties.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092, help="default: 9092")
    parser.add_argument("--data", type=Path, default=CACHE / "kafka", help="where records are kept")
    parser.add_argument("--topic", action="append", default=[], help="a topic to create")
    parser.add_argument("--partitions", type=int, default=3, help="of each new topic; default: 3")
    parser.add_argument("--secure", action="store_true", help="add a TLS and SASL/SCRAM listener")
    arguments = parser.parse_args()
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        sys.exit(f"{', '.join(missing)} not found: install Java 17 and Maven")
    try:  # or another broker on this port would pass for ours
        socket.create_server(("127.0.0.1", arguments.port)).close()
    except OSError:
        sys.exit(f"port {arguments.port} is taken: choose another with --port")

    broker = LocalKafka(arguments.data, arguments.port, arguments.secure)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        broker.start()
        for topic in arguments.topic:
            with broker.admin() as admin, suppress(TopicAlreadyExistsError):
                admin.create_topics({topic: {"num_partitions": arguments.partitions}})
        if broker.secure:
            print(f"SASL_SSL is on {broker.secure_servers}, with SCRAM-SHA-512:")
            print(f"  user {broker.user}, password in {broker.password_file}, CA {broker.ca_file}")
        print(f"Kafka is on {broker.bootstrap_servers}. Ctrl-C stops it.", flush=True)
        broker.wait()
        sys.exit(f"Kafka stopped: see {broker.log}")
    except KeyboardInterrupt:
        broker.stop()


if __name__ == "__main__":
    main()

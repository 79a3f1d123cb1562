"""An S3-compatible server on loopback: SeaweedFS."""

import json
import signal
import socket
import uuid

import pytest
from pyarrow import fs

from scripts.local_kafka import free_ports
from tests.services.programs import Server, require


class ObjectStore(Server):
    key, secret = "fairmon-key", "very/secret+key"
    stop_signal = signal.SIGKILL

    def __init__(self, folder):
        weed = require("weed", install="seaweedfs")
        credentials = [{"accessKey": self.key, "secretKey": self.secret}]
        user = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        names = [
            f"{part}.port{kind}"
            for part in ("s3", "master", "volume", "filer")
            for kind in ("", ".grpc")
        ]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.port = ports["s3.port"]
        command = [weed, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=."]
        command += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"]
        command += ["-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=200"]
        command += ["-volume.minFreeSpace=0", *(f"-{name}={port}" for name, port in ports.items())]
        super().__init__(command, folder / "log", self._listens, cwd=folder)

    def url(self, path, secret=None):
        quoted = (secret or self.secret).replace("/", "%2F").replace("+", "%2B")
        options = f"endpoint_override=127.0.0.1:{self.port}&scheme=http&region=us-east-1"
        return f"s3://{self.key}:{quoted}@{path}?{options}"

    def upload(self, folder):
        """Copies a folder into a new bucket, and gives its path there."""
        client, bucket = fs.FileSystem.from_uri(
            self.url(uuid.uuid4().hex) + "&allow_bucket_creation=true"
        )
        client.create_dir(bucket)
        path = f"{bucket}/{folder.name}"
        fs.copy_files(str(folder), path, destination_filesystem=client)
        return path

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture(scope="session")
def object_store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with ObjectStore(tmp_path_factory.mktemp("s3")) as server:
            yield server

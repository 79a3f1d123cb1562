"""Tables as the bytes of an Arrow IPC stream."""

import pyarrow as pa

_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_PLAIN = pa.ipc.IpcWriteOptions(use_threads=False)
_READ = pa.ipc.IpcReadOptions(use_threads=False)


def encode(table: pa.Table | pa.RecordBatch, compress: bool = False) -> memoryview:
    sink, options = pa.BufferOutputStream(), _COMPRESSED if compress else _PLAIN
    with pa.ipc.RecordBatchStreamWriter(sink, table.schema, options=options) as writer:
        writer.write(table)
    return memoryview(sink.getvalue())


def decode(payload: bytes) -> pa.Table:
    return pa.ipc.open_stream(payload, options=_READ).read_all()

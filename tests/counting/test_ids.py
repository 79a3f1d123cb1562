import pyarrow as pa

from monitor.counting.parsing.ids import hash_ids


def test_ids_hash_as_they_do_in_existing_stores_wherever_they_stand_in_a_batch():
    ids = ["req-1", " né ", "7.0", "a\0b", "null", None]
    hashes = [
        9068403193078475620,
        4056738618296552718,
        639464881952108352,
        9592820463078313166,
        0,
        0,
    ]
    assert hash_ids(pa.array(ids * 2000)).tolist() == hashes * 2000

"""Hashes of ids are stored, so they are pinned, and checked against SipHash's definition."""

import base64
import hashlib

import numpy as np
import pyarrow as pa

from monitor.counting.ids import HashSet, IdHasher, joined, within

IDS = ["req-1", " né ", "7.0", "a\0b", "null", None]
SECRET = "correct horse battery staple"
WORD = 2**64 - 1


def siphash(key, message):
    """SipHash-2-4, from the paper by Aumasson and Bernstein."""
    k0, k1 = (int.from_bytes(half, "little") for half in (key[:8], key[8:]))
    start = [int.from_bytes(b"somepseudorandomlygeneratedbytes"[i : i + 8]) for i in (0, 8, 16, 24)]
    v = [constant ^ half for constant, half in zip(start, (k0, k1, k0, k1), strict=True)]

    def rounds(count):
        for a, b, by, then in [
            (0, 1, 13, 32),
            (2, 3, 16, 0),
            (0, 3, 21, 0),
            (2, 1, 17, 32),
        ] * count:
            v[a] = (v[a] + v[b]) & WORD
            v[b] = ((v[b] << by | v[b] >> 64 - by) & WORD) ^ v[a]
            v[a] = (v[a] << then | v[a] >> 64 - then) & WORD

    padded = message + bytes(7 - len(message) % 8) + bytes([len(message) % 256])
    for at in range(0, len(padded), 8):
        word = int.from_bytes(padded[at : at + 8], "little")
        v[3] ^= word
        rounds(2)
        v[0] ^= word
    v[2] ^= 255
    rounds(4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


def splitmix(value):
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        value = (value ^ value >> shift) * factor & WORD
    return value


def test_a_hash_is_siphash_under_a_key_made_of_the_secret():
    assert siphash(bytes(range(16)), bytes(range(15))) == 0xA129CA6149BE45E5  # the paper's example
    key = base64.b85encode(hashlib.sha256(SECRET.encode()).digest())[:16]
    expected = [splitmix(siphash(key, text.encode())) for text in ("req-1", "né", "7", "a\0b")]
    assert IdHasher(SECRET).hash(pa.array(IDS * 2000)).tolist() == [*expected, 0, 0] * 2000


def test_hashes_are_those_in_existing_stores():
    released = [9068403193078475620, 4056738618296552718, 639464881952108352, 9592820463078313166]
    assert IdHasher().hash(pa.array(IDS)).tolist() == [*released, 0, 0]
    assert IdHasher(SECRET).hash(pa.array([123456789])).tolist() == [16208685569208617356]
    sealed = IdHasher(SECRET, sealed=True)
    assert sealed.hash(pa.array(IDS[:4])).tolist() == sealed.seal(np.uint64(released)).tolist()
    assert sealed.hash(pa.array([123456789])).tolist() == [1621827864049900457]


def test_a_set_holds_at_least_its_latest_hashes():
    held, hashes = HashSet(100), np.arange(1000, dtype=np.uint64)
    for start in range(0, 1000, 7):
        held.add(hashes[start : start + 7])
    assert held.holds(hashes[-100:]).all()
    assert not held.holds(hashes[:500]).any()


def test_spans_hold_their_start_and_not_their_end():
    spans = joined([(5, 7), (1, 3), (2, 4)])
    assert np.flatnonzero(within(np.arange(9), spans)).tolist() == [1, 2, 3, 5, 6]

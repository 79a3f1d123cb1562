import base64
import gzip
import json

import pytest

from monitor.config.settings import Format
from monitor.counting.counter import Counter
from monitor.counting.totals import count_all
from monitor.sources.files import read_files
from monitor.sources.formats import decoder_for
from monitor.sources.formats.inference import captured_cases, read_calls, sample_calls
from monitor.sources.tables import paths_in
from tests.formats.traffic import CAPTURE, cells, decisions, recount, settings_for, tallied, unzip
from tests.formats.writers import as_capture, capture_line, cloud_event

KSERVE = Format(type="kserve")


def decode(events, *fields):
    return decoder_for(KSERVE, fields).decode(*unzip(events))


def tensor(name, shape, data):
    return {"name": name, "shape": shape, "datatype": "FP64", "data": data}


@pytest.mark.parametrize(
    ("payload", "field"),
    [
        ({"instances": [[9, 1], [9, 2]]}, "request.1"),
        ({"instances": [{"sex": [1]}, {"sex": [2]}]}, "request.sex"),
        ({"inputs": {"sex": [1, 2], "age": [30, 40]}}, "request.sex"),
        ({"inputs": [[9, 1], [9, 2]]}, "request.1"),
        ({"dataframe_split": {"columns": ["sex"], "data": [[1], [2]]}}, "request.sex"),
        ({"inputs": [tensor("x", [2, 2], [9, 1, 9, 2])]}, "request.x.1"),
        ({"inputs": [tensor("x", [2, 2], [[9, 1], [9, 2]])]}, "request.x.1"),
        ({"inputs": [tensor("sex", [2], [1, 2]), tensor("k", [1], [5])]}, "request.sex"),
    ],
)
def test_each_layout_of_a_request_gives_a_row_a_case(payload, field):
    batch = decode([cloud_event("request", "c", payload)], field, "event.id")
    assert cells(batch) == {field: [1, 2], "event.id": ["c/0", "c/1"]}


def test_an_events_attributes_are_fields():
    payload = {"model_version": "3", "id": "r", "parameters": {"channel": "web"}, "outputs": [1]}
    event = cloud_event("response", "c", payload, "Ce-", metadata='{"X-Region": ["north"]}')
    expected = {
        "event.id": ["c"],
        "event.request_id": ["r"],
        "event.service": ["credit"],
        "event.model_version": ["3"],
        "event.parameters.channel": ["web"],
        "event.metadata.x-region": ["north"],
    }
    assert cells(decode([event], *expected)) == expected


@pytest.mark.parametrize(
    ("predictions", "attributes", "pairs"),
    [
        ([1, 0], {}, 2),
        ([1], {}, 0),
        ([1, 0], {"component": "transformer"}, 0),
        ([1, 0], {"inferenceservicename": "other"}, 0),
    ],
)
def test_only_halves_of_one_call_and_length_share_keys(predictions, attributes, pairs):
    request = cloud_event("request", "c", {"instances": [[1], [2]]})
    response = cloud_event("response", "c", {"predictions": predictions}, **attributes)
    halves = decode([request, response], "response").halves
    keys = halves.key.to_pylist()
    assert halves.is_response.tolist() == [False, False] + [True] * len(predictions)
    assert len(keys) - len(set(keys)) == pairs


BAD_EVENTS = {
    "gzip cut short": (cloud_event("response", "c", gzip.compress(b"[1, 0]")[:13]), "malformed"),
    "gzip bomb": (cloud_event("response", "c", gzip.compress(b" " * 9_000_000)), "too_large"),
    "many keys for many cases": (
        cloud_event("request", "c", {"instances": [1] * 9000} | dict.fromkeys(range(9000), 1)),
        "too_large",
    ),
    "cut short": (cloud_event("request", "c", b'{"instances": [[1'), "malformed"),
    "other type": (cloud_event("feedback", "c", {}), "not_an_inference"),
    "no id": (cloud_event("request", "", {}), "not_an_inference"),
    "plain record": ((b'{"decision": 1}', None), "not_an_inference"),
    "false shape": (
        cloud_event("request", "c", {"inputs": [tensor("x", [10**9], [1])]}),
        "malformed",
    ),
    "too many": (cloud_event("request", "c", {"instances": [1] * 100_001}), "too_large"),
}


@pytest.mark.parametrize(("event", "reason"), BAD_EVENTS.values(), ids=BAD_EVENTS)
def test_a_bad_event_is_one_rejected_row_that_points_to_its_message(event, reason):
    good, idle = (cloud_event("response", "c", {"predictions": cases}) for cases in ([1, 0], []))
    batch = decode([good, idle, event, good], "response")
    assert (batch.unreadable, batch.origin.tolist()) == ({2: reason}, [0, 0, 2, 3, 3])
    assert cells(batch)["response"] == [1, 0, None, 1, 0]


def test_a_sample_of_events_comes_paired():
    events = [
        cloud_event("response", "c", {"predictions": [1]}),
        cloud_event("request", "c", {"instances": [{"sex": "f"}]}),
    ]
    (record,) = decoder_for(KSERVE, ()).records(*unzip(events))
    assert (record["request"], record["response"]) == ({"sex": "f"}, 1)


@pytest.mark.parametrize("encoding", ["CSV", "JSON", "BASE64"])
def test_a_folder_of_captures_counts_like_the_recount(tmp_path, encoding):
    lines, settings = as_capture(decisions(), encoding), settings_for(CAPTURE)
    for hour in (0, 1):
        (folder := tmp_path / f"AllTraffic/2026/03/04/0{hour}").mkdir(parents=True)
        (folder / "capture.jsonl").write_bytes(b"\n".join(lines[hour::2]) + b"\n")
    counter = Counter(settings.models)
    batches = read_files([tmp_path], counter.fields, settings.files)
    assert tallied(count_all(batches, counter)) == recount(decisions())


@pytest.mark.parametrize(
    ("request_text", "response_text", "expected"),
    [
        ("f,1\nm,2", "0.1,0.9", {"request.0": ["f", "m"], "response": ["0.1", "0.9"]}),
        ("f,1\r\n", "0.1,0.9\n", {"request.0": ["f"], "response.1": ["0.9"]}),
        ("sex,age\nf,1", "0.1,0.9", {"request.sex": ["f"], "response.1": ["0.9"]}),
        ("sex, age\nf,1\nm,2", "0.1,0.9", {"request.age": ["1", "2"], "response": ["0.1", "0.9"]}),
        ("f,\nm,2", "0.1,0.9", {"request.0": ["f", "m"], "response": ["0.1", "0.9"]}),
        ("[1, 30]", "[0.1, 0.9]", {"request.1": [30], "response.1": [0.9]}),
        ('{"sex": "f"}', '{"ok": true}', {"request.sex": ["f"], "response.ok": [True]}),
        ('{"x": 1}\n{"x": 2}\n', "[1, 0]", {"request.x": [1, 2], "response": [1, 0]}),
        ("f,1", '{"predictions": [{"score": 0.4}]}', {"response.score": [0.4]}),
        (None, "1\n0", {"request.0": [None, None], "response": ["1", "0"]}),
        ("f,1", None, {"request.0": ["f"], "response": [None]}),
    ],
)
def test_a_captures_input_and_output_pair_by_position(request_text, response_text, expected):
    batch = read_calls(captured_cases, [capture_line(request_text, response_text)], expected)
    assert (cells(batch), batch.unreadable) == (expected, {})


def test_a_capture_that_cannot_be_paired_or_read_is_rejected_alone():
    image = json.loads(capture_line("", "1", "BASE64"))
    image["captureData"]["endpointInput"]["data"] = base64.b64encode(b"\x89PNG").decode()
    lines = [capture_line("1\n2\n3", "1\n0"), json.dumps(image).encode(), b"{}"]
    batch = read_calls(captured_cases, [*lines, capture_line("1", "1")], ["response"])
    assert batch.unreadable == {0: "rows_differ", 1: "binary_payload", 2: "malformed"}
    assert cells(batch)["response"][3] == "1"


def test_a_gzipped_response_is_read_though_no_header_says_so():
    payload = json.dumps({"outputs": [tensor("p", [2], [0.1, 0.9])]}).encode()
    batch = decode([cloud_event("response", "c", gzip.compress(payload))], "response.p")
    assert (cells(batch), batch.unreadable) == ({"response.p": [0.1, 0.9]}, {})


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        {"live": True},
        {"status": "alive"},
        {"name": "credit", "ready": True},
        {"models": ["credit"]},
        {"name": "mlserver", "version": "1.7.1", "extensions": []},
        {"name": "m", "platform": "", "inputs": [{"name": "x", "shape": [-1]}], "outputs": []},
        [{"name": "credit", "state": "READY", "reason": ""}],
        b"# HELP requests_total Requests\n",
    ],
    ids=str,
)
def test_a_health_or_metadata_call_is_neither_a_decision_nor_a_rejection(answer):
    call = [cloud_event("request", "c", b""), cloud_event("response", "c", answer)]
    batch = decode(call, "response")
    assert (batch.size, batch.unreadable) == (0, {})


@pytest.mark.parametrize(
    "answer", [{"status": "approved"}, {"name": "Jo", "platform": "ios", "status": "approved"}]
)
def test_a_response_that_only_resembles_one_is_kept(answer):
    batch = decode([cloud_event("response", "c", answer)], "response.status")
    assert cells(batch) == {"response.status": ["approved"]}


@pytest.mark.parametrize(
    ("asked", "answered", "expected"),
    [
        (
            {"instances": [{"sex": "f"}]},
            {"predictions": [1], "probabilities": [0.85]},
            {"response": [1], "response.predictions": [1], "response.probabilities": [0.85]},
        ),
        (
            {"instances": [["f"], ["m"]]},
            {"predictions": [1, 0], "probabilities": [[0.2, 0.8], [0.7, 0.3]], "version": "7"},
            {"response.probabilities.1": [0.8, 0.3], "response.version": ["7", "7"]},
        ),
        ({"gender": "f", "inputs": "a text"}, [{"label": "ok"}], {"request.gender": ["f"]}),
        (
            {"gender": "f", "inputs": [4, 5]},
            [0.1, 0.9],
            {"request.gender": ["f"], "request.1": [5]},
        ),
        ({"gender": "f", "inputs": [[4], [5]]}, [1, 0], {"request.gender": ["f", "f"]}),
        (
            {"gender": "f", "inputs": {"age": 30}},
            [1],
            {"request.gender": ["f"], "request.age": [30]},
        ),
        ({"gender": ["f", "m"], "inputs": [4, 5]}, [1, 0], {"request.gender": ["f", "m"]}),
        (
            {"inputs": ["a", "b"]},
            [{"ok": 1}, {"ok": 0}],
            {"request": ["a", "b"], "response.ok": [1, 0]},
        ),
        (
            [{"sex": "f"}, {"sex": "m"}],
            {"prediction": [1, 0], "probability": [0.9, 0.2], "model": "a"},
            {"response.prediction": [1, 0], "response.probability": [0.9, 0.2]},
        ),
        (
            {"sex": ["f", "m"], "age": [30, 40]},
            {"prediction": [1, 0]},
            {"request.sex": ["f", "m"], "response.prediction": [1, 0]},
        ),
        ({"features": [4, 5]}, {"scores": [0.1, 0.9]}, {"response.scores.1": [0.9]}),
    ],
)
def test_fields_beside_the_main_one_reach_each_case(asked, answered, expected):
    line = capture_line(json.dumps(asked), json.dumps(answered), "JSON")
    batch = read_calls(captured_cases, [line], expected)
    assert (cells(batch), batch.unreadable) == (expected, {})


def test_the_variant_comes_from_the_captures_path(tmp_path):
    for variant in ("blue", "green"):
        (hour := tmp_path / "loans" / variant / "2026/03/01/09").mkdir(parents=True)
        (hour / "1.jsonl").write_bytes(capture_line('{"sex": "f"}', "1") + b"\n")
    (batch,) = read_files([tmp_path / "loans"], ["event.variant", "request.sex"])
    assert cells(batch) == {"event.variant": ["blue", "green"], "request.sex": ["f", "f"]}


def test_a_sample_shows_the_fields_beside_the_main_one_once():
    line = capture_line('{"sex": "f", "inputs": [[4]]}', '{"predictions": [1], "p": [0.85]}')
    shown = {path for path in paths_in(sample_calls(captured_cases, [line])) if "event" not in path}
    assert shown == {"request", "request.0", "request.sex", "response", "response.p"}

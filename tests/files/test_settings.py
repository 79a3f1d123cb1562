import pytest

from monitor.config.load import load_settings

CLEAN = "models:\n  - name: m\n    outcome: {field: y, favorable: [ok]}\n    attributes: [größe]\n"


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        "# A title\n---\n\n" + CLEAN.replace("\n", "  \n\n").rstrip(),
        CLEAN.replace("[ok]", "${GOOD}") + "source:\n",
    ],
)
def test_a_file_as_an_editor_saves_it_reads_like_the_clean_one(write, monkeypatch, content):
    monkeypatch.setenv("GOOD", "ok")
    assert load_settings(write("a.yaml", content)) == load_settings(write("b.yaml", CLEAN))


def test_a_model_may_take_keys_from_several_others_and_the_first_wins(write):
    text = """
models:
  - &first {name: a, outcome: {field: y, favorable: [ok]}, attributes: [sex], floor: 0.7}
  - &second {<<: *first, name: b, floor: 0.9, owner: risk}
  - {<<: [*first, *second], name: c}
"""
    third = load_settings(write("a.yaml", text)).models[2]
    assert (third.name, third.floor, third.owner) == ("c", 0.7, "risk")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "models: this key is required"),
        (CLEAN + "    Floor: 0.9\n", "models[0].Floor: unknown key; did you mean 'floor'?"),
        (CLEAN + "    floor: 0,8\n", "models[0].floor"),
        (CLEAN + "    history: 8\n", "write a number and a unit"),
        (CLEAN + "    timezone: Berlin\n", "no IANA zone"),
        (CLEAN + "    name: again\n", "line 5: 'name' stands twice"),
        (CLEAN + "listen: 0.0.0.0:11980\n", "beyond loopback a token is needed"),
        (CLEAN + "token: ${NOT_SET}\n", "set the environment variable NOT_SET"),
        (CLEAN + "store: mysql://user:hunter2@host/db\n", "store: write sqlite:///"),
        (CLEAN + "\tfloor: 1\n", "line 5 is not valid YAML"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        ("[" * 5000, "nested too deeply"),
        (
            "a: &a [x, x]\n"
            + "".join(
                f"{k}: &{k} [{f'*{j},' * 9}]\n" for j, k in zip("abcdefgh", "bcdefghi", strict=True)
            ),
            "limited to",
        ),
    ],
    ids=range(13),
)
def test_a_mistake_is_refused_with_its_key_and_its_fix(fairmon, write, content, message):
    done = fairmon("check", "-c", write("f.yaml", content))
    assert (done.status, done.out) == (2, "")
    assert message in done.error
    assert "hunter2" not in done.error


@pytest.mark.parametrize(
    ("outcome", "words"),
    [
        ("{field: y, favorable: [ok, good]}", "y is ok or good"),
        ("{field: y, threshold: 1234567, favorable_if: at_most}", "y is at most 1234567"),
        ("{favorable_count: hired, unfavorable_count: refused}", "counted in hired"),
    ],
)
def test_what_is_favourable_is_said_in_words(write, outcome, words):
    text = CLEAN.replace("{field: y, favorable: [ok]}", outcome)
    assert load_settings(write("a.yaml", text)).models[0].outcome.in_words == words

"""No YAML syntax in a value may print it, or drop it without a word."""

import string

import pytest

from monitor.config.load import load_settings
from monitor.errors import InputError

MODELS = "models: [{name: m, outcome: {field: y, favorable: [ok]}, attributes: [g]}]\n"
KAFKA = "source:\n  kafka:\n    bootstrap_servers: h:1\n    topics: t\n    options:"
SECRET = "Zq7s3cretZq7s3cretZq7"
PLACES = {
    "token": ("token: {}\n", lambda settings: settings.token and settings.token.get_secret_value()),
    "block": (
        KAFKA + "\n      key: {}\n",
        lambda settings: settings.source.kafka.options.get("key"),
    ),
    "flow": (KAFKA + " {{key: {}}}\n", lambda settings: settings.source.kafka.options.get("key")),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("form", ["{0}{1}", "{0}{0}{1}", "{1}{0}{1}", "{0}{1}{0}{1}", "{0}<{1}"])
def test_an_unquoted_secret_is_taken_whole_or_refused_unseen(write, place, form):
    line, read = PLACES[place]
    for sign in string.punctuation:
        secret = form.format(sign, SECRET)
        try:
            found = read(load_settings(write("f.yaml", MODELS + line.format(secret))))
        except InputError as error:
            found = None if "s3cret" in str(error) else secret
        assert found == secret


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"token: !{SECRET}", "line 2: YAML takes a value that starts with ! for a tag"),
        (f"token: !a {SECRET}", "for a tag"),
        (f"token: &{SECRET}", "for an anchor"),
        (f"token: #{SECRET}", "for a comment"),
        (f"token: *{SECRET}", "line 2 is not valid YAML, at column 8"),
        (f'token: "{SECRET}\nlisten: a\n', "line 2 is not valid YAML"),
        (f'token: "\\UFFFFFFFF{SECRET}"', "line 2 is not valid YAML"),
        (f"? [{SECRET}]\n: 1", "a key must be a plain name"),
        ("files: {delimiter: a,b}", "write a list as"),
    ],
)
def test_the_refusal_names_the_line_and_the_cause(fairmon, write, line, message):
    done = fairmon("check", "-c", write("f.yaml", MODELS + line))
    assert (done.status, message in " ".join(done.error.split())) == (2, True)
    assert "s3cret" not in done.error


def test_anchors_standard_tags_comments_and_empty_keys_still_work(write):
    text = """
token:  # none on a laptop
source: #unused
  kafka: {bootstrap_servers: h:1, topics: t, dead_letter_topic: }
models:
  - &first {name: !!str 1.10, outcome: {field: y, favorable: [&good ok]}, attributes: [g]}
  - {<<: *first, name: *good}
"""
    assert [model.name for model in load_settings(write("f.yaml", text)).models] == ["1.10", "ok"]


def test_a_value_in_the_data_never_reads_the_environment(fairmon, write, monkeypatch):
    monkeypatch.setenv("PASSWORD", SECRET)
    rows = [f"{sex},{decision}" for sex in "fm" for decision in ("${PASSWORD}", "declined")] * 60
    log = write("log.csv", "\n".join(["sex,decision", *rows]))
    proposed = fairmon("init", log, "--favorable", "${PASSWORD}")
    (model,) = load_settings(write("fairmon.yaml", proposed.out)).models
    assert model.outcome.favorable == ("${PASSWORD}",)

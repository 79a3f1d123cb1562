"""Every form of a file gives the clean file's result, through every command that reads one."""

import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

MODEL = {
    "name": "m",
    "fields": {"time": "Time", "score": "Score"},
    "outcome": {"field": "Outcome", "favorable": ["approved"]},
    "attributes": ["Group"],
    "timezone": "Europe/Berlin",
}


def decisions():
    """Across the night on which Berlin's clocks went forward, with a fall on the last day."""
    rng, size = np.random.default_rng(0), 3000
    times = pd.date_range("2025-03-28", "2025-04-01", periods=size, tz="UTC").floor("s")
    group = rng.choice(["Köln", "north"], size, p=[0.6, 0.4])
    score = (rng.random(size) - 0.4 * (group == "north") * (np.arange(size) > 2250)).round(2)
    outcome = np.where(score >= 0.5, "approved", "declined")
    return pd.DataFrame(
        {"Time": times, "Group": group, "Score": score, "Outcome": outcome, "Note": "a, b"}
    )


def local(frame):
    return frame.Time.dt.tz_convert("Europe/Berlin")


def csv(frame, **options):
    return frame.to_csv(index=False, **options).encode()


def timed(written):
    return lambda frame: csv(frame.assign(Time=written(frame)))


def spelled(pattern):
    return timed(lambda frame: local(frame).dt.strftime(pattern))


def workbook(frame):
    with pd.ExcelWriter(buffer := io.BytesIO()) as book:
        pd.DataFrame({"About": ["An export"]}).to_excel(book, sheet_name="Notes", index=False)
        dated = frame.assign(Time=local(frame).dt.tz_localize(None)) if "Time" in frame else frame
        dated.to_excel(book, sheet_name="Data", index=False, startrow=2)
    return buffer.getvalue()


def untidy(frame):
    text = frame.select_dtypes("str")
    changed = frame.assign(
        **{
            name: text[name].where(text.index % 3 < 2, " " + text[name].str.upper() + " ")
            for name in text
        }
    )
    return csv(changed.rename(columns=lambda name: f" {name.lower()} "))


LAYOUTS = {
    "semicolons and decimal commas": lambda frame: csv(frame, sep=";", decimal=","),
    "tabs": lambda frame: csv(frame, sep="\t"),
    "a byte-order mark and CRLF": lambda frame: b"\xef\xbb\xbf" + csv(frame, lineterminator="\r\n"),
    "a title": lambda frame: b"Decisions, first quarter\n\n" + csv(frame),
    "empty rows": lambda frame: csv(frame).replace(b"\n", b"\n\n,,,,\n", 3),
    "spaces and letter case": untidy,
    "closing full stops": lambda frame: csv(frame).replace(b"north,", b"north.,", 40),
    "gzip": lambda frame: gzip.compress(csv(frame)),
    "a workbook": workbook,
    "Parquet": lambda frame: frame.to_parquet(),
    "JSON Lines": lambda frame: frame.to_json(
        orient="records", lines=True, date_format="iso"
    ).encode(),
}
TIMES = {
    "epoch seconds": timed(lambda frame: frame.Time.dt.as_unit("s").astype("int64")),
    "epoch milliseconds": timed(lambda frame: frame.Time.dt.as_unit("ms").astype("int64")),
    "offsets": timed(local),
    "no zone": spelled("%Y-%m-%dT%H:%M:%S"),
    "day first": spelled("%d/%m/%Y %H:%M:%S"),
    "month first": spelled("%m/%d/%Y %I:%M:%S %p"),
    "year first with slashes": spelled("%Y/%m/%d %H:%M:%S"),
    "unsorted": lambda frame: csv(frame.sample(frac=1, random_state=0)),
}


@pytest.fixture
def results(fairmon, write, tmp_path):
    def of(*contents, files=None, **fields):
        run = len(list(tmp_path.iterdir()))
        paths = [write(f"{run}-{number}.dat", each) for number, each in enumerate(contents)]
        model = MODEL | {"fields": MODEL["fields"] | fields}
        config = write(
            f"{run}.yaml",
            {"store": f"sqlite:///{tmp_path}/{run}.db", "files": files or {}, "models": [model]},
        )

        def output(*arguments):
            return fairmon(*arguments, "-c", config, "--format", "json").json

        output("backfill", *paths)
        period = "--from", "2025-03-30T04:00"
        alerts = [
            (each["signal"], each["start"], each["evidence"]["n"])
            for each in output("backtest", *paths)["alerts"]
        ]
        audits = [output("audit", *each) for each in ([*paths, *period], period)]
        curves = [each["models"][0]["attributes"][0]["thresholds"] for each in audits]
        return (
            [alert for alert in alerts if alert[0] != "data_quality"],
            [each["comparisons"] for each in audits],
            curves,
        )

    return of


@pytest.mark.parametrize("form", LAYOUTS | TIMES)
def test_audit_backfill_and_backtest(results, form):
    clean = results(csv(decisions()))
    assert "di_drift" in [alert[0] for alert in clean[0]]
    assert results((LAYOUTS | TIMES)[form](decisions())) == clean


def test_many_files_two_time_columns_a_stated_format_an_encoding_and_a_cut_last_row(results):
    frame, clean = decisions(), results(csv(decisions()))
    assert results(csv(frame[:900]), csv(frame[900:][frame.columns[::-1]], sep=";")) == clean
    split = frame.assign(
        Day=local(frame).dt.strftime("%d.%m.%Y"), Time=local(frame).dt.strftime("%H:%M:%S")
    )
    assert results(csv(split), time=["Day", "Time"]) == clean
    assert (
        results(spelled("%Hh%Mm%S on %d %b %Y")(frame), time_format="%Hh%Mm%S on %d %b %Y") == clean
    )
    assert results(csv(frame).decode().encode("cp1252"), files={"encoding": "cp1252"}) == clean
    assert results(csv(frame) + b"2025-03-31T10:00:00Z,north,0.9,appr") == clean


@pytest.mark.parametrize("form", LAYOUTS)
def test_agreement(fairmon, write, form):
    ratings = pd.DataFrame(
        {
            "case": list("abcde"),
            "x": [9, 6, 8, 7, 9.5],
            "y": [6, 5.5, 7, 8, 9],
            "z": [8, 8, 6, 9, 9],
            "w": [7, 6, 6, 8, 9],
        }
    )
    found = [
        fairmon(
            "agreement", write("r.dat", each(ratings)), "--subject", "case", "--format", "json"
        ).json
        for each in (csv, LAYOUTS[form])
    ]
    assert found[0]["icc"] == found[1]["icc"]


@pytest.mark.parametrize("command", ["audit", "backfill", "backtest", "check"])
@pytest.mark.parametrize(
    ("content", "setting"),
    [
        (
            b"Time,Group,Score,Outcome\n03/04/2025,a,1,approved\n04/04/2025,b,1,approved\n",
            "fields.time_format",
        ),
        (
            "Time,Group,Score,Outcome\n2025-04-03,Köln,1,approved\n".encode("cp1252"),
            "files.encoding",
        ),
    ],
)
def test_what_is_ambiguous_names_the_setting_that_settles_it(
    fairmon, write, tmp_path, command, content, setting
):
    config = write("f.yaml", {"store": f"sqlite:///{tmp_path}/f.db", "models": [MODEL]})
    done = fairmon(command, write("log.csv", content), "-c", config)
    assert (done.status, done.out) == (2, "")
    assert setting in done.error


@pytest.mark.slow
def test_standard_input(fairmon, write):
    flags = "-c", write("f.yaml", {"models": [MODEL]}), "--format", "json"
    piped = subprocess.check_output(
        [sys.executable, "-m", "monitor", "backtest", "-", *flags], input=csv(decisions())
    )
    assert piped.decode() == fairmon("backtest", write("l.csv", csv(decisions())), *flags).out


def test_a_file_counts_once_and_fill_adds_only_a_new_attribute(fairmon, write, tmp_path):
    log, store = write("l.csv", csv(decisions())), {"store": f"sqlite:///{tmp_path}/f.db"}
    config = write("f.yaml", store | {"models": [MODEL]})
    counted = [
        fairmon("backfill", log, "-c", config, "--format", "json").json["rows"]["counted"]
        for _ in range(2)
    ]
    assert counted == [3000, 0]
    write(
        "f.yaml",
        store | {"models": [MODEL | {"attributes": ["Group", {"field": "Score", "bins": [0.7]}]}]},
    )
    for _ in range(2):
        assert fairmon("backfill", log, "-c", config, "--fill").status == 0
    comparisons = fairmon("audit", "-c", config, "--format", "json").json["comparisons"]
    assert [each["n"] + each["reference_n"] for each in comparisons] == [3000, 3000]


def test_groups_and_outcomes_in_files_of_their_own(fairmon, write, tmp_path):
    frame = decisions().assign(id=range(3000), paid=lambda each: (each.Score > 0.3) * 1)
    truth = {
        "truth": {"field": "paid", "favorable": [1], "due": "1d"},
        "fields": MODEL["fields"] | {"id": "id"},
    }
    whole = fairmon(
        "audit",
        write("all.csv", csv(frame)),
        "-c",
        write("a.yaml", {"models": [MODEL | truth]}),
        "--format",
        "json",
    ).json
    joins = {"joins": {"groups": {}, "outcomes": {}}}
    config = write(
        "b.yaml", {"store": f"sqlite:///{tmp_path}/f.db", "models": [MODEL | truth | joins]}
    )
    files = [write("d.csv", csv(frame.drop(columns=["Group", "paid"])))]
    for kind, column in (("groups", "Group"), ("outcomes", "paid")):
        files += ["--join", f"{kind}={write(f'{kind}.csv', csv(frame[['id', column]][::-1]))}"]
    assert fairmon("backfill", *files, "-c", config).status == 0
    for each in (files, []):
        joined = fairmon("audit", *each, "-c", config, "--format", "json").json
        assert joined["comparisons"] == whole["comparisons"]
        precision = [
            [e["precision"] for e in r["models"][0]["attributes"][0]["error_rates"]]
            for r in (joined, whole)
        ]
        assert precision[0] == precision[1] != []
    assert "di_drift" in fairmon("backtest", *files, "-c", config).out

"""A file, a token and a route for each team."""

import re

import pytest
import yaml

from monitor.config.load import load_settings
from monitor.errors import InputError
from monitor.web.app import make_app
from tests.cases.logs import day, decisions, during, fallen
from tests.cases.product import ClockedDaemon, model_with

TOKENS = {name: f"the token that may {name}" for name in ("all", "send", "read", "act", "proxy")}
SETTINGS = {
    "token": TOKENS["all"],
    "tokens": [
        *(
            {"name": f"{may}er", "token": TOKENS[may], "may": may}
            for may in ("send", "read", "act")
        ),
        {"name": "sso", "token": TOKENS["proxy"], "may": "act", "name_from": "X-Forwarded-User"},
    ],
}
SENDERS, READERS, ACTORS = {"all", "send"}, {"all", "read", "act", "proxy"}, {"all", "act", "proxy"}
RECORDS = "decisions", "groups", "reviews", "outcomes", "kserve"
PAGES = "/", "/runbook", "/live.js", "/incidents", "/incidents/{id}", "/models/{name}"
DATA = "/metrics", "/v1/status", "/v1/releases/{name}", "/models/{name}/card.yaml"
ROUTES = {
    **{("GET", path): None for path in ("/healthz", "/readyz")},
    **{("POST", f"/v1/{kind}"): SENDERS for kind in RECORDS},
    **{("GET", path): READERS for path in (*PAGES, *DATA)},
    **{("POST", path): ACTORS for path in ("/incidents/{id}", "/models/{name}")},
}


def bearing(name):
    return {"authorization": f"Bearer {TOKENS.get(name, name)}"}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    log = decisions(8, 1500)
    daemon = ClockedDaemon(tmp_path_factory.mktemp("teams"), [model_with()], day(8), **SETTINGS)
    daemon.backfill(fallen(log, during(log, day(7), group="a"), 0.8))
    daemon.start()
    daemon.incident = daemon.command("incident", "list")["incidents"][0]["id"]
    yield daemon
    daemon.stop()


def test_the_table_has_every_route(daemon):
    routes = make_app(daemon._daemon)._app.routes
    served = {(method, one.path.replace(":path", "")) for one in routes for method in one.methods}
    assert {route for route in served if route[0] != "HEAD"} == set(ROUTES)


@pytest.mark.parametrize(("method", "path"), ROUTES)
@pytest.mark.parametrize("token", [*TOKENS, "a token of nobody's", None])
def test_every_route_with_every_token(daemon, method, path, token):
    allowed, url = ROUTES[method, path], path.format(name="loans", id=daemon.incident)
    status = daemon.http.request(method, url, headers=token and bearing(token)).status_code
    if allowed is None or token in allowed:
        assert status in ((200,) if method == "GET" else (200, 400))
    else:
        assert status == (403 if token in TOKENS else 401)


@pytest.mark.parametrize(
    ("token", "header", "recorded"),
    [
        ("all", "Somebody", "Chief Risk Officer"),
        ("act", "Somebody", "acter"),
        ("proxy", "Zoë", "Zoë"),
        ("proxy", "", "sso"),
        ("send", "Somebody", None),
    ],
)
def test_the_name_on_record_is_the_tokens_or_the_proxys(daemon, token, header, recorded):
    form = {"by": "Chief Risk Officer", "action": "note", "text": f"By {token} {header}."}
    headers = bearing(token) | {"x-forwarded-user": header.encode()}
    daemon.http.post(f"/incidents/{daemon.incident}", data=form, headers=headers)
    record = daemon.command("incident", "list")["incidents"][0]["record"]
    assert {one["text"]: one["by"] for one in record}.get(form["text"]) == recorded


def test_tokens_alone_turn_authentication_on(tmp_path):
    daemon = ClockedDaemon(tmp_path, [model_with()], day(0), tokens=SETTINGS["tokens"]).start()
    assert daemon.http.get("/metrics").status_code == 401
    assert daemon.http.get("/metrics", auth=("anybody", TOKENS["read"])).status_code == 200
    daemon.stop()


@pytest.fixture
def teams(write, tmp_path):
    (tmp_path / "teams").mkdir()
    for name, field in (("cards", "age"), ("loans", "group")):
        model = model_with(name=name, owner=f"{name} team", attributes=[field])
        write(f"teams/{name}.yaml", {"models": [model]})
    return write("f.yaml", {"store": f"sqlite:///{tmp_path}/f.db", "include": "teams/*.yaml"})


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("teams/x.yaml", {"models": [model_with()]}, r"x.yaml: .*'loans' stands in .*loans.yaml"),
        ("teams/x.yaml", {"token": "x" * 20}, "x.yaml: token: unknown key"),
        ("teams/x.yaml", {"models": [model_with(floor=3)]}, r"x.yaml: models\[0\].floor"),
        ("f.yaml", {"include": "taems/*"}, "no file is at 'taems/"),
        ("f.yaml", {"include": "teams"}, "teams: Is a directory"),
        (
            "f.yaml",
            {"include": "teams/*", "tokens": SETTINGS["tokens"][:1] * 2},
            "two are the same",
        ),
    ],
)
def test_a_mistake_names_its_file(teams, write, name, content, told):
    assert [model.name for model in load_settings(teams).models] == ["cards", "loans"]
    write(name, content)
    with pytest.raises(InputError, match=told):
        load_settings(teams)


def test_a_team_loads_its_own_log_without_the_others_columns(teams, fairmon, write):
    log = decisions(1)
    asked = "backfill", write("log.csv", log.to_csv()), "-c", teams, "--format", "json"
    assert "age" in fairmon(*asked).error
    assert fairmon(*asked, "--model", "loans").json["rows"]["counted"] == len(log)


@pytest.mark.parametrize("owner", ["risk", 'the "A" team: {a, b} \\ #é/1', "operators"])
def test_deploy_routes_any_owner_to_receivers_of_its_own(fairmon, write, amtool, tmp_path, owner):
    models = [model_with(name=str(at), owner=one) for at, one in enumerate((owner, "other"))]
    assert (
        fairmon("deploy", tmp_path / "out", "-c", write("f.yaml", {"models": models})).status == 0
    )
    routes = tmp_path / "out/alertmanager/alertmanager.yml"
    names = [receiver["name"] for receiver in yaml.safe_load(routes.read_text())["receivers"]]
    assert "ml_platform_team-page" not in names
    for severity in ("page", "ticket"):
        labels = 'owner="{}"'.format(re.sub(r'(["\\])', r"\\\1", owner)), f"severity={severity}"
        receiver = amtool("config", "routes", "test", f"--config.file={routes}", *labels)
        assert receiver.strip() == f"{owner}-{severity}"

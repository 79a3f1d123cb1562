"""The pages of a running daemon, in a real browser."""

import re
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from monitor.config.durations import DAY
from monitor.store.tables import segments
from tests.pages.lender import MODEL, VICTIM, decisions, go_on, settings_in, watching
from tests.simulation import load

pytestmark = pytest.mark.slow

PHONE, A4 = 390, 695
"""In pixels. A4 is without its margins."""
TOKEN = "a-token-of-some-length"
HOSTILE = '<img src=x onerror="document.title=1">/`a`&' + "w" * 60
STICKING_OUT = """() => [...document.querySelectorAll("body *")]
    .filter(part => part.getBoundingClientRect().right > innerWidth + 1)
    .map(part => part.outerHTML.slice(0, 80))"""


@pytest.fixture
def paging(tmp_path):
    with watching(settings_in(tmp_path), hours_left=24) as daemon:
        go_on(daemon, 8, lost_income=0.48)
        yield daemon


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """It has a token, and an open incident that its tests leave open."""
    folder = tmp_path_factory.mktemp("guarded")
    settings = settings_in(folder, token=TOKEN, models=[MODEL | {"name": HOSTILE}])
    with watching(settings) as daemon:
        go_on(daemon, 8, lost_income=0.48)
        for time in (daemon.now - 3 * 86_400, daemon.now):
            strays = decisions(time - 3600, time)[:3].assign(region=HOSTILE)
            load(daemon.store, settings, strays, daemon.now)
        daemon.evaluation.run()
        yield daemon


@pytest.fixture
def signed_in(browser):
    with browser.new_context(http_credentials={"username": "", "password": TOKEN}) as context:
        yield context.new_page()


def incident_path(daemon):
    return f"/incidents/{daemon.evaluation.incidents[0].leader.id}"


def press(page, button, text):
    page.get_by_label("Your name").fill("on-call")
    page.locator("textarea").fill(text)
    with page.expect_navigation():
        page.get_by_role("button", name=button).click()


def notifying(daemon):
    return re.findall(r"(?m)^fairmon_incident_open\{.*", b"".join(daemon.metrics()).decode())


def test_from_the_overview_to_closing_an_incident_on_a_phone(paging, page):
    page.set_viewport_size({"width": PHONE, "height": 844})
    page.goto(paging.url)
    card = page.locator("article").inner_text()
    for words in (VICTIM, "fell against Capital", "Now: DI 0.", "ago", "income has been missing"):
        assert words in card
    link = page.get_by_role("link", name="Open the incident")
    assert link.bounding_box()["y"] < 800
    link.click()
    assert "fairmon audit" in page.inner_text("main")
    assert page.locator("figure svg[role=img]").count() == 2

    before = notifying(paging)
    press(page, "Add a note", "Calling the <b>feed's</b> owner")
    press(page, "Acknowledge", "I have it")
    assert "acknowledged by on-call" in page.inner_text("#summary")
    assert notifying(paging) == before != []
    press(page, "Close as intended", "New policy")
    record = page.inner_text("#details")
    assert re.search("(?s)Raised.*<b>feed's</b>.*Acknowledged.*Closed as intended", record)
    go_on(paging, 6, lost_income=0.48)
    assert not [line for line in notifying(paging) if 'severity="page"' in line]
    page.get_by_role("link", name="Incidents").click()
    assert "Closed as intended by on-call" in page.inner_text("main")


def test_an_acknowledgement_by_command_holds_until_it_gets_worse(paging, fairmon, write):
    config = write("f.yaml", {"store": paging.settings.store, "models": [MODEL]})
    name = paging.evaluation.incidents[0].leader.id
    done = fairmon("incident", "ack", name, "-c", config, "--by", "on-call", "--text", "Seen")
    assert done.status == 0

    def incident():
        return next(
            incident for incident in paging.evaluation.incidents if incident.leader.id == name
        )

    go_on(paging, 4, lost_income=0.48)
    assert incident().acknowledgement
    before = set(notifying(paging))
    go_on(paging, 12, lost_income=1)
    # Either its own escalation or the alert of the further fall notifies, and never both.
    news = [line for line in set(notifying(paging)) - before if 'severity="page"' in line]
    assert len(news) == 1, news


def test_a_slow_worsening_ends_the_acknowledgement(tmp_path):
    with watching(settings_in(tmp_path), hours_left=48) as daemon:
        go_on(daemon, 10, lost_income=0.35)
        form = {"by": "on-call", "text": "Seen", "action": "ack"}
        daemon.request("POST", incident_path(daemon), data=form)
        assert daemon.evaluation.incidents[0].acknowledgement
        for lost in (0.5, 0.6, 0.7, 0.75, 0.75):
            go_on(daemon, 6, lost_income=lost)
        pages = [line for line in notifying(daemon) if 'severity="page"' in line]
        assert len(pages) == 1, pages
        assert 'escalation="1"' in pages[0]


def test_a_change_that_was_planned_on_the_page_is_recorded_and_does_not_notify(tmp_path, page):
    with watching(settings_in(tmp_path)) as daemon:
        page.goto(f"{daemon.url}/models/loans")
        page.get_by_text("Plan a change or a closure").click()
        for name, time in (("from", daemon.now), ("to", daemon.now + DAY)):
            page.fill(f"[name={name}]", f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M}")
        press(page, "Record the plan", "A new income feed")
        assert "A change is planned" in page.inner_text("main")
        go_on(daemon, 8, lost_income=0.48)
        assert daemon.evaluation.incidents
        assert notifying(daemon) == []


def test_no_page_is_wider_than_a_phone_or_paper_and_names_stay_text(
    guarded, signed_in, fairmon, write, tmp_path
):
    config = write(
        "f.yaml", {"store": guarded.settings.store, "models": [MODEL | {"name": HOSTILE}]}
    )
    incident, model = incident_path(guarded), f"/models/{quote(HOSTILE, safe='')}"
    fairmon("report", "-c", config, "--from", "2020-01-01", "--html", tmp_path / "report.html")
    fairmon("explain", incident, "-c", config, "--html", tmp_path / "explained.html")
    paths = ["/", model, f"{model}?period=all", incident, "/incidents", "/runbook", f"{model}x"]
    files = [(tmp_path / name).as_uri() for name in ("report.html", "explained.html")]
    for url in [*(guarded.url + path for path in paths), *files]:
        signed_in.goto(url)
        assert signed_in.locator("img").count() == 0
        assert "<img src=x" in signed_in.inner_text("main") or url.endswith("runbook")
        for media, width in (("screen", PHONE), ("print", A4)):
            signed_in.emulate_media(media=media)
            signed_in.set_viewport_size({"width": width, "height": 900})
            assert signed_in.evaluate(STICKING_OUT) == [], (url, media)


def test_every_link_leads_somewhere(guarded, signed_in):
    links = set()
    for path in ("/", incident_path(guarded), f"/models/{quote(HOSTILE, safe='')}", "/incidents"):
        signed_in.goto(guarded.url + path)
        links |= set(signed_in.eval_on_selector_all("a", "links => links.map(link => link.href)"))
    assert len(links) > 15
    for link in links:
        path, _, anchor = link.removeprefix(guarded.url).partition("#")
        answer = guarded.request("GET", path)
        assert answer.is_success, link
        assert not anchor or f'id="{anchor}"' in answer.text, link


def test_a_tiny_group_shows_only_its_size(guarded):
    (model,) = guarded.request("GET", "/v1/status").json()["models"]
    (tiny,) = [group["windows"]["1d"] for group in model["groups"] if group["group"] == HOSTILE]
    assert (tiny["n"], tiny["favorable"], tiny["di"]) == (3, None, None)


def test_a_form_needs_the_token_and_no_other_site_can_post_it(guarded, signed_in, webhook, page):
    url, form = guarded.url + incident_path(guarded), {"by": "x", "text": "x", "action": "fixed"}
    assert page.request.post(url, form=form).status == 401
    signed_in.goto(url)
    signed_in.goto(webhook.url)
    fields = "".join(f"<input name={name} value={value}>" for name, value in form.items())
    signed_in.set_content(f'<form method=post action="{url}">{fields}<button>Go</button></form>')
    with signed_in.expect_navigation() as navigation:
        signed_in.click("button")
    assert navigation.value.status == 403
    assert not guarded.evaluation.incidents[0].record


def test_a_refused_form_keeps_what_was_typed(guarded):
    form = {"by": " ", "text": "A long account", "action": "note"}
    refused = guarded.request("POST", incident_path(guarded), data=form)
    assert refused.status_code == 400
    assert "say who you are" in refused.text
    assert "A long account</textarea>" in refused.text
    assert guarded.request("POST", incident_path(guarded), content=b"x" * 70_000).status_code == 413


def test_renewal_keeps_scrolling_and_typing_and_says_when_it_fails(guarded, signed_in):
    signed_in.goto(guarded.url + incident_path(guarded))
    signed_in.locator("textarea").fill("Half a thought")
    signed_in.evaluate("scrollTo(0, 400)")
    shown = signed_in.inner_text("#summary")
    signed_in.locator("#summary a.acting").evaluate("link => link.focus({preventScroll: true})")
    signed_in.evaluate("getSelection().selectAllChildren(document.querySelector('h1'))")
    go_on(guarded, 1, lost_income=0.48)
    signed_in.evaluate("renew()")
    assert signed_in.evaluate("String(getSelection())").strip() == signed_in.inner_text("h1")
    assert signed_in.evaluate("document.activeElement.className") == "acting"
    assert signed_in.inner_text("#summary") != shown
    assert signed_in.evaluate("scrollY") == pytest.approx(400, abs=40)
    assert signed_in.input_value("textarea") == "Half a thought"
    signed_in.context.set_offline(True)
    signed_in.evaluate("renew()")
    assert signed_in.get_by_text("fairmon does not answer").is_visible()
    assert signed_in.locator("form button:enabled").count() == 0
    signed_in.context.set_offline(False)
    signed_in.evaluate("renew()")
    assert signed_in.locator("form button:disabled").count() == 0
    assert signed_in.input_value("textarea") == "Half a thought"


def test_an_empty_daemon_gives_a_record_that_it_counts_and_then_says_that_it_learns(tmp_path, page):
    with watching(settings_in(tmp_path), days=0) as daemon:
        page.goto(daemon.url)
        assert page.inner_text("h1") == "No decisions yet"
        record = re.search("-d '(.*)'", page.inner_text("main"))[1]
        assert daemon.request("POST", "/v1/decisions", content=record).json()["counted"] == 1
        go_on(daemon, 2)
        page.reload()
        assert page.inner_text("h1") == "Cannot tell"
        go_on(daemon, 8, an_hour=0)
        page.goto(f"{daemon.url}/models/loans")
        assert "Decisions stopped at" in page.inner_text("main")
        assert page.locator(".badge.good").count() == 0


def test_a_removed_models_incident_keeps_its_page_and_its_chart(paging, tmp_path, page):
    path = incident_path(paging)
    paging.reload(lambda: settings_in(tmp_path, models=[MODEL | {"name": "other"}]))
    assert page.goto(paging.url + path).ok
    assert "no longer in the settings" in page.inner_text("main")
    assert page.locator("figure svg[role=img]").count() == 1
    assert page.goto(f"{paging.url}/models/loans").status == 404
    assert page.inner_text("h1") == "Not found"


def test_a_model_with_damaged_counts_is_named_and_its_incident_can_be_handled(paging, page):
    path = incident_path(paging)
    with paging.store.transaction() as connection:
        connection.execute(segments.update().values(counts=b"damaged"))
    paging.reload(lambda: paging.settings)
    page.goto(paging.url)
    assert "loans is not being watched" in page.inner_text("main")
    assert page.goto(f"{paging.url}/models/loans").ok
    assert page.locator(".badge.good").count() == 0
    page.goto(paging.url + path)
    press(page, "Acknowledge", "Restoring the store")
    assert "acknowledged by on-call" in page.inner_text("#summary")


def test_a_canary_that_is_worse_shows_on_the_page_and_for_a_rollout(tmp_path, page):
    with watching(settings_in(tmp_path), days=7) as daemon:
        start, daemon.now = daemon.now, daemon.now + 8 * 3600
        canary = decisions(start, daemon.now, 1, lost_income=0.8, an_hour=60).assign(version="4.3")
        for made in (decisions(start, daemon.now), canary):
            load(daemon.store, daemon.settings, made, daemon.now)
        daemon.evaluation.run()
        release = daemon.request("GET", "/v1/releases/loans?version=4.3").json()
        assert (release["verdict"], release["versions"][0]["group"]) == ("worse", VICTIM)
        assert daemon.request("GET", "/v1/status").json()["models"][0]["release"] == release
        page.goto(f"{daemon.url}/models/loans")
        for words in (
            "Under 4.3, DI is",
            "Under 4.2 it is",
            "Worse",
            "The gap in apr",
            "refer or better",
        ):
            assert words in page.inner_text("main")
        page.get_by_role("link", name="Open the incident").first.click()
        assert f"Version 4.3 is worse for region = {VICTIM}" in page.inner_text("main")


def test_a_model_of_prices_alone_has_its_pages_and_a_wrong_clock_is_named(tmp_path, page):
    prices = {name: value for name, value in MODEL.items() if name != "outcome"}
    with watching(settings_in(tmp_path, models=[prices]), days=7) as daemon:
        start, daemon.now = daemon.now, daemon.now + 4 * 3600
        made = decisions(start, daemon.now)
        made["apr"] += 3 * (made["region"] == VICTIM)
        load(daemon.store, daemon.settings, made, daemon.now)
        ahead = made.assign(ts=daemon.now + 9 * 3600).to_dict("records")
        assert daemon.request("POST", "/v1/decisions", json=ahead).is_success
        go_on(daemon, 1)
        assert page.goto(f"{daemon.url}/models/loans").ok
        told = ""
        for alert in daemon.request("GET", "/v1/status").json()["alerts"]:
            page.goto(f"{daemon.url}/incidents/{alert['id']}")
            told += page.inner_text("#summary")
        assert f"The apr of region = {VICTIM} rose against Capital" in told
        assert "hours ahead of their arrival" in told


def test_an_outage_says_when_decisions_stopped(tmp_path, page):
    with watching(settings_in(tmp_path), days=14) as daemon:
        go_on(daemon, 2)
        go_on(daemon, 4, an_hour=0)
        page.goto(daemon.url + incident_path(daemon))
        assert page.inner_text("h1") == "Decisions stopped"
        assert "Decisions stopped at" in page.inner_text("#summary")
        assert "Check that the model is serving" in page.inner_text("#summary")

"""The dashboard's flows in real Chromium. Any console error, policy violations included, fails a test."""

import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.servers import find
from tastegraph.app.api import sign_in
from tests.app.conftest import ADMIN, Installation, detail, ok, required, stored

HOSTILE = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with required(), sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find("chromium"))


@pytest.fixture
def errors():
    found = []
    yield found
    assert found == []


@pytest.fixture
def page(browser, errors):
    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.on(
            "request", lambda request: re.match("http://127.0.0.1:|data:", request.url) or errors.append(request.url)
        )
        yield page


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ExitStack() as stack:
        site = Installation(tmp_path_factory.mktemp("dashboard"), stack)
        site.run("import", site.ratings_file())
        titles = "".join(f"i{n},Film {n} {HOSTILE},<b>Drama</b>\n" for n in range(60))
        site.run("import", site.file(f"item,title,categories\n{titles}"), "--kind", "items")
        site.run("import", site.file(f"{HOSTILE},i1,5\n"))
        site.train()
        yield site.serve()[1]


def enter(page, api, place=None):
    page.goto(sign_in.link(str(api.base_url), "admin-secret"))
    expect(page.get_by_role("navigation")).to_be_visible()
    if place:
        page.get_by_role("link", name=place, exact=True).click()


def card(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title))


def test_signing_in_takes_the_admin_key_or_a_link_that_expires(page, api, errors, monkeypatch):
    assert "default-src 'none'" in page.goto(str(api.base_url)).headers["content-security-policy"]
    page.get_by_label("Admin key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not the admin key")
    page.get_by_label("Admin key").fill("admin-secret")
    page.keyboard.press("Enter")
    expect(page.get_by_role("img", name="Ratings over time")).to_be_visible()
    expect(page.locator(".stat", has_text="Ratings").first).to_contain_text("2,50")
    expect(card(page, "against baselines")).to_contain_text("Baseline: biases")
    errors[:] = [error for error in errors if "401" not in error]
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Admin key")).to_be_visible()

    def opens(admin_key):
        token = sign_in.link("", admin_key).rpartition("=")[2]
        return api.get("/admin/overview", headers={"Authorization": f"Bearer {token}"})

    assert ok(opens("admin-secret"))
    assert detail(opens("another key"), 401)
    monkeypatch.setattr(sign_in, "_HOURS", -1)
    assert detail(opens("admin-secret"), 401)


def test_an_empty_installation_leads_from_a_dropped_file_to_a_personal_list(page, local):
    _, api = local.serve("--no-trainer")
    enter(page, api, "Import ratings")
    text = "what;who;how\n" + "".join(f"book{n % 7};reader{n % 10};{n % 5 + 1}\n" for n in range(40))
    transfer = page.evaluate_handle(
        "text => { const t = new DataTransfer(); t.items.add(new File([text], 'mine.csv')); return t }", text
    )
    page.get_by_text("Drop a file here").dispatch_event("drop", {"dataTransfer": transfer})
    expect(page.locator(".problem")).to_contain_text("names no user or item or rating")
    for column, role, then in ((1, "item", "user and rating"), (2, "user", "also name rating"), (3, "rating", None)):
        page.get_by_label(f"Column {column} is").select_option(role)
        if then:
            expect(page.locator(".problem")).to_contain_text(then)
    page.get_by_role("button", name="Check without storing").click()
    expect(card(page, "Checked").locator(".stat").first).to_have_text("Added40")
    assert stored(api, user="reader1") == []
    page.get_by_role("button", name="Import", exact=True).click()
    page.get_by_role("link", name="Explore the lists").click()
    page.get_by_role("link", name="reader1").click()
    expect(card(page, "History").get_by_role("listitem")).to_have_count(4)
    expect(card(page, "Recommended").get_by_role("listitem")).to_have_count(3)

    page.get_by_role("link", name="Import", exact=True).click()
    page.locator("input[type=file]").set_input_files(local.file("user,item,rating\na,b,3\na,c,good\n"))
    page.get_by_role("button", name="Import", exact=True).click()
    expect(card(page, "stopped")).to_contain_text("line 3, rating: 'good'")


def test_rating_by_keyboard_changes_the_list_and_titles_stay_text(page, api):
    enter(page, api, "Explore")
    page.get_by_label("Search users").fill("ONERROR")
    card(page, "Users").get_by_role("link", name=HOSTILE).press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"User {HOSTILE}")
    first = card(page, "Recommended").get_by_role("listitem").first
    expect(first).to_contain_text(re.compile(r"<b>Drama</b>Because of Film 1 .*\d\.\d–\d\.\d"))  # noqa: RUF001
    title = first.get_by_role("link").first.inner_text()
    first.get_by_role("button", name=f"{title} 5").press("Enter")
    expect(card(page, "History")).to_contain_text(title)
    expect(card(page, "Recommended").get_by_role("link", name=title, exact=True)).to_have_count(0)
    expect(card(page, "Recommended").locator(":focus")).to_have_count(1)
    assert len(stored(api, user=HOSTILE)) == 2

    first.get_by_role("link", name="Why").press("Enter")
    expect(card(page, "The graph").locator("path.edge").nth(10)).to_be_attached()
    expect(card(page, "GC-MC's chance").locator("rect")).to_have_count(5)
    expect(card(page, "Each member's part")).to_contain_text("Factor model")
    assert page.locator("main img").count() == 0


def test_an_anonymous_history_stores_nothing(page, api):
    before = ok(api.get("/admin/overview", headers=ADMIN))["ratings"]
    enter(page, api, "Explore")
    page.get_by_role("link", name="Try an anonymous history").click()
    expect(card(page, "Recommended")).to_contain_text("Well-liked")
    page.get_by_label("Find an item").fill("i12")
    card(page, "History").get_by_role("button", name=f"Rate Film 12 {HOSTILE} 5").click()
    expect(card(page, "Recommended")).to_contain_text("Because of Film 12")
    assert ok(api.get("/admin/overview", headers=ADMIN))["ratings"] == before


def test_cancelling_retraining_and_rolling_back(page, api):
    enter(page, api, "Models")
    page.get_by_role("button", name="Retrain").click()
    page.get_by_role("button", name="Cancel").click()
    expect(card(page, "Job 1")).to_contain_text("Cancelled")
    page.get_by_label("Budget").fill("8")
    page.keyboard.press("Enter")
    expect(card(page, "Job 2")).to_contain_text("Made version 2")
    expect(card(page, "Job 2").locator(".curve.gcmc")).to_be_attached()
    for name, version in (("Roll back to 1", 1), ("Activate 2", 2)):
        page.get_by_role("button", name=name).click()
        expect(page.get_by_role("row").filter(has=page.locator(".pill")).locator("td").first).to_have_text(str(version))
        assert ok(api.get("/readyz"))["version"] == version


def test_no_page_is_wider_than_a_phone(page, api):
    page.set_viewport_size({"width": 340, "height": 700})
    enter(page, api)
    for place in (
        "import",
        "explore",
        "explore?user=u1",
        "explore?item=i1",
        "why?user=u1&item=i2",
        "models",
        "overview",
    ):
        page.goto(f"{api.base_url}/#/{place}")
        page.reload()
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, place


def test_the_api_reference_needs_no_other_host(page, api):
    page.goto(f"{api.base_url}/docs")
    expect(page.get_by_text("/recommend/{user}").first).to_be_visible()

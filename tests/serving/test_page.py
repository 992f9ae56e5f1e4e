"""The page, in headless Chromium, against the real service with keys set."""

import html
import json
import re
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from ltr.features.events.log import EventLog

PUBLIC, ADMIN = "for-the-storefront", "for-the-team"
MARKUP = {
    "title": '🎉🎉 <img src=x onerror="alert(1)"> Zeppelin &amp; <b>bold</b>',
    "description": "🎈 <script>alert(2)</script> A zeppelin </p><h1>" + "wide" * 30,
    "brand": "<i onclick=alert(3)>Acme</i>",
}

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def workspace(champion_shop, copy_of, configure):
    rule = {"action": "pin", "name": "Airship week", "ids": ["markup"], "queries": ["toaster"]}
    return configure(copy_of(champion_shop).root, rules=[rule], api={"fields": ["title", "price", "brand"]})


@pytest.fixture(scope="module")
def client(serve, workspace, eventually):
    with serve(workspace, LTR_PUBLIC_KEY=PUBLIC, LTR_ADMIN_KEY=ADMIN) as service:
        client = service.client
        client.headers["authorization"] = f"Bearer {ADMIN}"
        # The catalog strips tags and then reads its entities, so escaped markup arrives whole.
        escaped = {name: html.escape(text) for name, text in MARKUP.items()}
        client.put("/documents/markup", json=escaped).raise_for_status()
        # Many times running, so that both workers have it.
        assert eventually(lambda: all(ids(client, "zeppelin") == ["markup"] for _ in range(30)))
        yield client


@pytest.fixture
def visit(browser, client):
    """visit(q="kettle") opens a tab. It must call no other host, and print no error but for the `refused` status."""
    origin, faults = str(client.base_url).rstrip("/"), []

    def open_tab(*, key=ADMIN, refused=None, locale="en-GB", width=1280, **parameters):
        context = stack.enter_context(browser.new_context(locale=locale, viewport={"width": width, "height": 800}))
        if key:
            context.add_init_script(f"sessionStorage.setItem('ltr.key', {json.dumps(key)})")

        def check_message(message):
            if message.type == "error" and f"status of {refused}" not in message.text:
                faults.append(message.text)

        page = context.new_page()
        page.on("console", check_message)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(f"{origin}/") or faults.append(request.url))
        page.goto(f"{origin}/?{urlencode(parameters)}")
        return settled(page) if key else page

    with ExitStack() as stack:
        yield open_tab
    assert faults == []


def ask(client, query, **options):
    return client.post("/search", json={"query": query, "log": False} | options).raise_for_status().json()


def ids(client, query, **options):
    return [hit["id"] for hit in ask(client, query, **options)["hits"]]


def settled(page):
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    return page


def search(page, query):
    page.get_by_role("searchbox").fill(query)
    page.keyboard.press("Enter")
    settled(page)


def shown(page, column=0):
    hits = settled(page).locator(".column").nth(column).locator(".served .hit")
    return hits.evaluate_all("hits => hits.map(hit => hit.dataset.id)")


def posts(page):
    """The bodies that the page sends from now on."""
    bodies = []
    page.on("request", lambda request: request.method == "POST" and bodies.append(request.post_data_json))
    return bodies


def tab_to(page, target):
    for _ in range(80):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            assert target.evaluate("element => getComputedStyle(element).outlineStyle") == "solid"
            return
    pytest.fail(f"Tab never reaches {target}")


def test_the_page_opens_on_results_and_names_the_live_model(visit, client):
    page, model = visit(), client.get("/info").json()["model"]
    assert shown(page) == ids(client, "")
    expect(page.locator("#model")).to_contain_text(model["name"])
    expect(page.locator("#model code")).to_have_attribute("title", model["verdict"])
    expect(page.get_by_role("link", name="View its run")).to_have_attribute("href", model["run_url"])


def test_the_header_follows_a_promotion_and_says_when_no_run_can_be_shown(visit, client):
    page, info = visit(), client.get("/info").json()
    info["model"] |= {"name": "the-next-model", "run_is_served": False}
    page.route("**/info", lambda route: route.fulfill(json=info))
    page.route("**/search", lambda route: route.fulfill(json=route.fetch().json() | {"model": "the-next-model"}))
    search(page, "kettle")
    expect(page.locator("#model")).to_contain_text(re.compile("the-next-model.*Start “ltr ui”"))


def test_with_no_model_and_no_title_the_page_names_what_serves_and_shows_ids(visit, client):
    page, info = (
        visit(),
        client.get("/info").json() | {"model": None, "title": None, "price": None, "fields": ["price"]},
    )
    page.route("**/info", lambda route: route.fulfill(json=info))
    page.reload()
    expect(page.locator("#model")).to_contain_text("Blend serves instead")
    expect(page.locator(".hit h3")).to_have_text(ids(client, ""))
    expect(page.locator(".hit").first.locator(".fact")).to_have_text([re.compile(r"^price [\d.]+$")])


def test_a_search_shows_its_hits_highlights_correction_and_ranker(visit, client):
    page, reply = visit(), ask(client, "ketle", count=True)
    search(page, "ketle")
    assert shown(page) == [hit["id"] for hit in reply["hits"]]
    expect(page.locator("#status")).to_have_text(f"{reply['total']} matches for “kettle” Corrected from “ketle”")
    expect(page.locator(".hit h3 mark").first).to_have_text("Kettle")
    expect(page.locator(".column header")).to_have_text(re.compile(r"LambdaMART[\d,]+ ms"))
    search(page, "xqzvwk")
    expect(page.get_by_role("heading", name="Nothing found")).to_be_visible()


def test_a_filter_narrows_the_hits_and_survives_a_reload_and_back(visit, client):
    page = visit(q="kettle")
    brand = ask(client, "kettle", facets=["brand"])["facets"]["brand"][0]["value"]
    everything, narrowed = ids(client, "kettle"), ids(client, "kettle", filters={"brand": brand})
    page.get_by_role("group", name="brand").get_by_role("button", name=brand).click()
    assert shown(page) == narrowed != everything
    page.reload()
    assert shown(page) == narrowed
    chip = page.get_by_role("button", name=f"Remove the filter brand: {brand}")
    chip.click()
    assert shown(page) == everything
    page.go_back()
    expect(chip).to_be_visible()
    assert shown(page) == narrowed


def test_a_long_facet_unfolds_and_a_sort_orders_the_hits(visit, client):
    page = visit()
    categories = page.get_by_role("group", name="category")
    expect(categories.locator(".option")).to_have_count(6)
    categories.get_by_role("button", name="Show").click()
    expect(categories.locator(".option")).to_have_count(len(ask(client, "", facets=["category"])["facets"]["category"]))
    page.get_by_label("Sort by").select_option("-price")
    assert shown(page) == ids(client, "", sort="-price")


def test_later_pages_continue_the_first(visit, client):
    page = visit()
    with page.expect_response("**/search") as first:
        search(page, "black")
    sent, seen = posts(page), shown(page)
    for _ in range(2):
        page.get_by_role("button", name="Next").click()
        seen += shown(page)
    assert seen == ids(client, "black", limit=30)
    assert [body["continues"] for body in sent if "facets" in body] == [first.value.json()["search_id"]] * 2
    expect(page.locator(".rank").first).to_have_text("21")


def test_two_rankers_stand_side_by_side_with_what_moved(visit, client):
    page = visit(q="quiet fan", ranker="bm25")
    page.get_by_label("Compare with").select_option("lambdamart")
    before, after = ids(client, "quiet fan", ranker="bm25", limit=50), ids(client, "quiet fan", ranker="lambdamart")
    assert (shown(page, 0), shown(page, 1)) == (before[:10], after)

    def move(place, doc_id):
        if doc_id not in before:
            return "new"
        gain = before.index(doc_id) - place
        return f"↑{gain}" if gain > 0 else f"↓{-gain}" if gain else "="

    moves = [move(*each) for each in enumerate(after)]
    assert set(moves) != {"="}
    expect(page.locator(".served .move")).to_have_text(moves)
    deeper = ids(client, "quiet fan", ranker="lambdamart", limit=50)[10:]
    fell = page.locator(".column > ol .hit")
    assert fell.evaluate_all("hits => hits.map(hit => hit.dataset.id)") == [
        each for each in deeper if each in before[:10]
    ]
    expect(fell.locator(".move:not(.down)")).to_have_count(0)


def test_a_few_groups_add_up_to_the_score_and_open_on_plain_words(visit, client):
    page, explain = visit(q="quiet fan"), ask(client, "quiet fan", explain=True)["hits"][0]["explain"]
    described = client.get("/info").json()["model"]["features"]
    page.get_by_role("button", name="Why this rank").first.click()
    expect(page.locator(".legs")).to_contain_text(f"rank {explain['bm25_rank']}")
    leading = [float(each.replace("−", "-")) for each in page.locator(".row:not(.feature) .share").all_inner_texts()]
    assert len(leading) <= 7 and sum(leading[:-1]) == pytest.approx(leading[-1], abs=0.005)
    assert leading[-1] == pytest.approx(sum(explain["contributions"].values()), abs=0.001)

    page.get_by_text("Words", exact=True).click()
    words = {name: share for name, share in explain["contributions"].items() if abs(share) >= 5e-4 and name != "base"}
    words = {name: share for name, share in words.items() if described[name]["group"] == "words"}
    order = sorted(words, key=lambda name: (words[name] > 0, -abs(words[name])))
    group = page.locator(".group[open]")
    expect(group.locator(".feature .label")).to_have_text([described[name]["en"] for name in order])
    expect(group.locator("h4")).to_have_text(["Lowered it", "Raised it"])
    zero = group.locator(".axis").first.bounding_box()["x"]
    boxes = [bar.bounding_box() for bar in group.locator(".feature .bar").all()]
    lengths = [2 * (box["x"] - zero) + box["width"] for box in boxes]  # negative to the left of the axis
    scale = max(lengths) / max(words.values())
    assert lengths == pytest.approx([scale * words[name] for name in order], abs=1.5)


def test_a_hit_that_a_rule_placed_names_the_rule(visit):
    pinned = visit(q="toaster", ranker="bm25").locator(".hit").first
    pinned.get_by_role("button", name="Why this rank").click()
    expect(pinned.locator(".rules")).to_contain_text("Airship week")


def test_related_results_stand_under_their_own_heading(visit, client):
    page, reply = visit(), ask(client, "kettle", count=True)
    reply |= {"total": 0, "hits": [hit | {"related": True} for hit in reply["hits"]]}
    page.route("**/search", lambda route: route.fulfill(json=reply))
    search(page, "kettle")
    expect(page.locator("#status")).to_have_text("No exact match for “kettle”")
    expect(page.locator("h2.apart + ol .hit")).to_have_count(10)


def test_a_click_reaches_the_event_log_only_while_the_switch_is_on(visit, workspace):
    log = EventLog(workspace.events)
    before = len(log.live.searches())
    page = visit(q="kettle")
    sent, title, switch = posts(page), page.locator(".hit h3 mark").nth(1), page.get_by_role("switch")
    title.click()
    assert (switch.is_checked(), len(log.live.searches())) == (False, before)

    with page.expect_response("**/search") as logged:
        switch.check()
    hits = shown(page)
    page.locator(".hit h3").nth(1).get_by_role("button").click()
    expect(page.get_by_text("Click recorded")).to_be_visible()
    rows = log.impressions().filter(search_id=logged.value.json()["search_id"])
    assert 2 < rows.height < len(hits)  # those below the fold were not seen
    assert rows.select("doc_id", "clicked").rows() == [(doc_id, doc_id == hits[1]) for doc_id in hits[: rows.height]]
    assert rows["session_id"].null_count() == 0

    switch.uncheck()
    title.click()
    search(page, "lamp")
    assert [body["log"] for body in sent if "log" in body] == [True, False]
    assert len(log.live.searches()) == before + 1


def test_back_logs_no_second_search_and_its_clicks_go_to_the_first(visit, workspace):
    page, log = visit(q="kettle"), EventLog(workspace.events)
    with page.expect_response("**/search") as first:
        page.get_by_role("switch").check()
    search(settled(page), "lamp")
    before = len(log.live.searches())
    page.go_back()
    expect(page.locator("#status")).to_contain_text("kettle")
    page.locator(".hit h3 button").first.click()
    expect(page.get_by_text("Click recorded")).to_be_visible()
    assert len(log.live.searches()) == before
    assert log.impressions().filter(search_id=first.value.json()["search_id"])["clicked"][0]


def test_the_box_suggests_by_keyboard_and_by_mouse(visit, client):
    page = visit()
    offered = [
        each["text"] for each in client.post("/suggest", json={"query": "ket", "limit": 8}).json()["suggestions"]
    ]
    page.get_by_role("searchbox").fill("ket")
    expect(page.locator("#suggestions").get_by_role("option")).to_have_text(offered)
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#status")).to_contain_text(f"“{offered[1]}”")
    page.get_by_role("searchbox").fill("ket")
    page.get_by_role("option", name=offered[0], exact=True).click()
    expect(page.locator("#status")).to_contain_text(f"“{offered[0]}”")
    expect(page.locator("#suggestions")).to_be_hidden()


def test_two_brands_and_a_price_range_filter_together(visit, client):
    page = visit(q="kettle")
    brands = [each["value"] for each in ask(client, "kettle", facets=["brand"])["facets"]["brand"][:2]]
    for brand in brands:
        settled(page).get_by_role("group", name="brand").get_by_role("button", name=brand).click()
    assert shown(page) == ids(client, "kettle", filters={"brand": brands})
    page.get_by_label("price to").fill("40")
    page.keyboard.press("Enter")
    page.reload()
    assert shown(page) == ids(client, "kettle", filters={"brand": brands, "price": {"lte": 40}})
    expect(page.locator(".chip")).to_have_text([*(f"brand: {brand}" for brand in brands), "price ≤ 40"])


def test_a_hit_leads_to_similar_ones(visit, client):
    page = visit(q="kettle")
    first = shown(page)[0]
    page.get_by_role("button", name="Similar").first.click()
    expect(page.locator("#status")).to_contain_text("Similar to")
    assert shown(page) == [
        hit["id"] for hit in client.post("/similar", json={"id": first, "log": False}).json()["hits"]
    ]


def test_insights_link_each_query_to_its_results_for_the_admin_alone(visit, client):
    query = "<xqzvwk>"
    ask(client, query, log=True)
    page = visit()
    page.get_by_role("link", name="Insights").click()
    expect(page.locator(".days").first.locator(".released")).to_have_count(1)
    page.get_by_role("region", name="Found nothing").get_by_role("link", name=query).click()
    expect(page.get_by_role("searchbox")).to_have_value(query)
    expect(visit(key=PUBLIC, insights="").get_by_role("link", name="Insights")).to_have_count(0)
    assert client.get("/insights", headers={"authorization": f"Bearer {PUBLIC}"}).status_code == 403


def test_a_comparison_is_never_logged(visit):
    page = visit(q="kettle", vs="bm25")
    sent = posts(page)
    page.get_by_role("switch").check()
    settled(page).locator(".hit h3").first.click()
    expect(page.get_by_text("Side-by-side views are never logged")).to_be_visible()
    assert [body.get("log") for body in sent] == [False, False]


def test_a_document_and_a_query_full_of_markup_show_as_text(visit):
    page, query = visit(), "zeppelin <svg onload=alert(4)>"
    search(page, query)
    hit = page.locator("[data-id=markup]")
    expect(page.locator("#status")).to_contain_text(query)
    expect(hit.locator("h3")).to_have_text(MARKUP["title"])
    expect(hit.locator(".snippet")).to_contain_text("<script>alert(2)</script>")
    expect(hit.locator(".fact")).to_have_text(f"brand {MARKUP['brand']}")
    page.get_by_role("button", name=MARKUP["brand"]).click()
    expect(page.locator(".chip")).to_have_text(f"brand: {MARKUP['brand']}")
    expect(page.locator("main").locator("img, svg, script, b, i, h1")).to_have_count(0)
    search(page, "zeppelin")
    expect(hit.locator("mark")).to_have_text(["Zeppelin", "zeppelin"])  # after emoji, which are two UTF-16 units


def test_a_slow_reply_does_not_overwrite_a_later_one(visit, client):
    page, held = visit(), []
    page.route("**/search", lambda route: held.append(route), times=1)
    with page.expect_request("**/search"):
        page.get_by_role("searchbox").fill("kettle")
        page.keyboard.press("Enter")
    search(page, "lamp")
    held[0].fulfill(json=ask(client, "kettle", count=True))
    page.evaluate("fetch('/livez').then(() => null)")  # a round trip, in which the late reply could be drawn
    assert shown(page) == ids(client, "lamp")


def test_a_refusal_and_a_degraded_reply_say_why(visit, client):
    page = visit(refused=503)
    page.route("**/search", lambda route: route.fulfill(status=503, json={"error": "too busy"}), times=1)
    search(page, "kettle")
    expect(page.get_by_role("alert")).to_contain_text("too busy")
    degraded = ask(client, "kettle", ranker="cross-encoder", count=True)
    page.route("**/search", lambda route: route.fulfill(json=degraded), times=1)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".warning")).to_have_text(
        f"The cross-encoder could not answer, so a simpler ranker did.{degraded['degraded'][0]}"
    )


def test_the_page_asks_for_a_key_and_hides_what_the_public_one_cannot_do(visit, client):
    page = visit(key=None, refused=401, q="kettle", ranker="bm25", vs="blend")

    def enter(key):
        page.get_by_label("Key", exact=True).fill(key)
        page.keyboard.press("Enter")

    for wrong in ("密钥", "wrong"):
        enter(wrong)
        expect(page.get_by_role("alert")).to_have_text("That key was not accepted.")
    enter(PUBLIC)
    assert shown(page) == ids(client, "kettle")
    expect(page.get_by_role("combobox")).to_have_count(1)  # the sort
    expect(page.get_by_role("button", name="Why this rank")).to_have_count(0)
    page.get_by_role("button", name="Change key").click()
    enter(ADMIN)
    expect(page.locator(".column")).to_have_count(2)


def test_the_keyboard_alone_searches_filters_and_explains(visit):
    page = visit()
    page.keyboard.press("/")
    page.keyboard.type("kettle\n")
    expect(page.locator("#status")).to_contain_text("“kettle”")
    tab_to(page, page.locator(".option").first)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", pressed=True)).to_be_focused()
    tab_to(page, page.get_by_role("button", name="Why this rank").first)
    page.keyboard.press("Space")
    expect(page.locator(".chart")).to_be_visible()


@pytest.mark.parametrize("view", [{"q": "quiet fan", "vs": "bm25"}, {"q": "zeppelin " + "long" * 40}])
def test_a_phone_never_scrolls_sideways(visit, view):
    page = visit(width=375, **view)
    page.get_by_text("Filters", exact=True).click()
    page.get_by_role("button", name="Why this rank").first.click()
    expect(page.locator(".chart")).to_be_visible()
    widths = "boxes => boxes.map(box => box.scrollWidth - box.clientWidth)"
    assert set(page.locator("html, .column").evaluate_all(widths)) == {0}


def test_a_chinese_browser_gets_chinese_and_may_switch(visit):
    page = visit(locale="zh-CN", q="kettle")
    expect(page.locator("html")).to_have_attribute("lang", "zh-Hans")
    expect(page.locator("#status")).to_contain_text("条匹配")
    page.get_by_role("button", name="English").click()
    expect(page.locator("#status")).to_contain_text("matches")
    page.reload()
    expect(page.locator("html")).to_have_attribute("lang", "en")
    english, chinese = page.evaluate(
        """import("/page/strings.js").then(({ STRINGS }) =>
            [STRINGS.en, STRINGS.zh].map((each) =>
                Object.keys({ ...each, ...each.rankers, ...each.reasons, ...each.groups })))"""
    )
    assert english == chinese


def test_nothing_is_searched_while_a_word_is_being_composed(visit):
    page = visit(locale="zh-CN")
    sent, keyboard = posts(page), page.context.new_cdp_session(page)
    page.get_by_role("searchbox").focus()
    keyboard.send("Input.imeSetComposition", {"text": "shuihu", "selectionStart": 6, "selectionEnd": 6})
    page.keyboard.press("Enter")
    page.keyboard.insert_text("水壶")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_contain_text("水壶")
    assert [body["query"] for body in sent if "facets" in body] == ["水壶"]


def test_the_printed_address_brings_its_key_and_then_drops_it(visit, client):
    page = visit(key=None, refused=401)
    page.goto(f"{client.base_url}?q=kettle#key={ADMIN}")
    expect(page.locator("#bench")).to_be_visible()
    assert (page.evaluate("sessionStorage.getItem('ltr.key')"), "key" in page.url) == (ADMIN, False)

"""A shop's export on ltr's own page, and the guide's search box on another site, in a real browser."""

import re
import runpy
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ltr.features.events.log import EventLog
from ltr.workspace import Workspace

ROOT = Path(__file__).parents[2]
SHOPS = runpy.run_path(str(ROOT / "tests" / "ltr" / "catalog" / "test_shops.py"))
BLOCK = re.compile(r"(?:^`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'
KEYS = {"LTR_PUBLIC_KEY": "my-public-key", "LTR_ADMIN_KEY": "my-secret-admin-key"}
expect.set_options(timeout=30_000)


@pytest.mark.parametrize("shop", ["shopify", "woocommerce", "merchant"])
def test_an_export_gets_a_page_with_images_variants_prices_and_a_tree(shop, tmp_path, serve, browser):
    export, tee, category = SHOPS["EXPORTS"][shop]
    workspace = SHOPS["indexed"](tmp_path, export).workspace
    with serve(workspace, workers=1) as service, browser.new_context() as context:
        context.route("https://img.example/*", lambda route: route.fulfill(body=PICTURE, content_type="image/svg+xml"))
        page = context.new_page()
        page.goto(str(service.client.base_url))
        hit = page.locator(f"[data-id='{tee}']")
        expect(hit.locator("img")).to_have_js_property("naturalWidth", 9)
        expect(hit).to_contain_text(re.compile(f"20.*{tee}.*Small, Large", re.DOTALL))
        expect(page.locator(".warning")).to_have_count(0)

        page.get_by_role("group", name=category).locator(".children").get_by_role("button", name="Tops").click()
        expect(page.locator(".hit")).to_have_count(1)
        page.locator(".chip").click()
        expect(page.locator(".hit")).to_have_count(2)
        page.get_by_label("price to").fill("10")
        page.keyboard.press("Enter")
        expect(page.locator(".hit h3")).to_have_text(["Stone mug"])


def test_the_guide_ends_in_a_tracked_search_box(tmp_path, serve, browser, ltr_command, environment, eventually):
    variables = environment | {"PATH": f"{Path(ltr_command).parent}:{environment['PATH']}", "no_proxy": "*"}
    blocks = BLOCK.findall((ROOT / "docs" / "shop.md").read_text(encoding="utf-8"))
    start = next(number for number, (_, _, text) in enumerate(blocks) if "ltr serve" in text)
    assert all(f"{name}={key}" in blocks[start][2] for name, key in KEYS.items())

    def follow(steps, address=""):
        printed = ""
        for file, language, text in steps:
            text = text.replace("localhost:3000", address)
            if file:
                (tmp_path / file).write_text(text, encoding="utf-8")
            elif language == "sh" and text != "ltr nightly\n":  # which is slow, and has tests of its own
                run = partial(subprocess.run, cwd=tmp_path, env=variables, capture_output=True, text=True, check=True)
                printed = run(["sh", "-ec", text]).stdout
            elif language == "text":
                assert [line for line in text.splitlines() if line not in printed] == [], printed

    follow(blocks[:start])
    log = EventLog(Workspace.open(tmp_path).events)
    with (
        serve(Workspace.open(tmp_path), workers=1, **KEYS) as service,
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site,
        browser.new_context() as context,
    ):
        follow(blocks[start + 1 :], service.client.base_url.netloc.decode())
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        page = context.new_page()

        def search():
            page.goto(f"http://127.0.0.1:{site.server_port}/search.html")
            page.get_by_label("Search").fill("lin")
            expect(page.locator("option").first).to_have_text(re.compile("^linen"))
            page.get_by_label("Search").fill("linen shirt")
            page.keyboard.press("Enter")

        def done(column):
            return log.impressions().filter(column, query="linen shirt")["doc_id"].to_list()

        search()
        page.get_by_role("link", name="Linen shirt").click()  # which leaves the page
        assert eventually(lambda: done("clicked") == ["linen-shirt"], 20)
        search()
        page.get_by_role("button", name="Add to cart").first.click()
        assert eventually(lambda: done("carted") == ["linen-shirt"], 20)
        page.goto("about:blank")
        assert eventually(lambda: log.live.searches().filter(query="linen shirt")["seen"].null_count() == 0, 20)
        site.shutdown()

        beacon = partial(service.client.post, content="[]", headers={"content-type": "text/plain"})
        assert [beacon(f"/feedback?key={key}").status_code for key in (*KEYS.values(), "")] == [200, 401, 401]

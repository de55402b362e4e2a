"""Chromium on the demo's console. Set SCREENSHOTS to a folder to keep a picture of each page."""

import re

from playwright.async_api import async_playwright, expect

from reknit.bus import Bus
from reknit.util import codec
from support.browser import CHROMIUM, button, needs_chromium, photograph
from support.calls import bug, ok
from support.processes import REKNIT

HOSTILE = "<script>window.hacked = true</script><img src=x onerror='window.hacked = true'>"


async def visit_every_page(page, origin):
    """Follows links until each kind of page has been seen, and returns the kinds."""
    waiting, seen = ["/"], set()
    while waiting:
        path = waiting.pop(0)
        kind = re.sub(r"(?<=\w)/.+", "/ID", path.partition("?")[0])
        if kind not in seen:
            seen.add(kind)
            assert (await page.goto(origin + path)).status == 200, path
            waiting += await page.eval_on_selector_all(
                "a[href^='/']", "links => links.map(it => it.pathname)"
            )
            await photograph(page, kind.replace("/", "_"))
            for sort in await page.eval_on_selector_all("th a", "links => links.map(it => it.href)"):
                assert (await page.request.get(sort)).status == 200, sort
    return seen


@needs_chromium
async def test_the_console_in_a_browser(processes, tmp_path):
    demo = await processes.spawn(*REKNIT, "demo", "--keep", TMPDIR=str(tmp_path)).says("Ctrl-C")
    link, origin = re.search(r"Console: ((http://[^/]+)\S+)", demo.out).groups()
    folder = next(tmp_path.glob("reknit-demo-*/server"))
    port = re.search(r"(?m)^port: (\d+)", (folder / "nats.conf").read_text())[1]
    url = f"nats://operator:{(folder / 'password').read_text()}@127.0.0.1:{port}"

    async with async_playwright() as playwright, await Bus.connect(url) as bus:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM)
        page, complaints, fetched = await browser.new_page(), [], []
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: fetched.append(request.url))
        await page.goto(link)
        assert page.url == f"{origin}/"

        calls = [
            ok(input_args={"page": "a"}),
            *[bug(error_message=HOSTILE, input_args={"page": HOSTILE})] * 5,
        ]
        await bus.store("reknit.call.render_page", codec.encode(calls))
        await bus.store("reknit.call.render_page", b"not JSON")
        await bus.store(
            "reknit.feedback.guest", b'{"text": "No, never use tabs. Always indent with spaces."}'
        )
        while not await page.get_by_role("link", name="could not be handled").count():
            await button(page, "Show").click()  # the page announces what is new
            await page.wait_for_load_state()
        await expect(page.get_by_text(HOSTILE).first).to_be_visible()
        assert await page.evaluate("window.hacked") is None

        sections = "skills errors tickets orders incidents lessons builds evolutions"
        pages = {f"/{section}{part}" for section in sections.split() for part in ("", "/ID")}
        assert await visit_every_page(page, origin) >= {
            *pages,
            "/proposals",
            "/impact",
            "/fleet",
            "/dead",
            "/events",
            "/why/ID",
        }

        await page.goto(f"{origin}/tickets?q=cents")
        await page.get_by_role("link", name="ValueError").click()
        await expect(page.locator(".diff .added").first).to_be_visible()
        await expect(page.locator(".checks .failed")).to_have_count(1)  # the cheating patch
        await photograph(page, "fix")

        await page.goto(f"{origin}/proposals?q=tabs")
        await page.get_by_role("button", name="Approve").press("Enter")
        await expect(page.locator(".badge.approved")).to_be_visible()
        await page.goto(f"{origin}/lessons?q=tabs")
        await page.get_by_role("link", name="tabs").click()
        page.on("dialog", lambda dialog: dialog.accept())
        await page.get_by_role("button", name="Revoke").click()
        await expect(page.locator(".badge.revoked")).to_be_visible()

        assert complaints == [] and all(address.startswith(origin) for address in fetched)
        await browser.close()
    demo.process.terminate()
    assert (await demo.wait()).code == 0

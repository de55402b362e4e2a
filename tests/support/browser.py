"""Chromium on a console that is hosted in the test's own process."""

import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from reknit.model.change import Change
from reknit.store.table import Store
from reknit.util import paths

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")
expect.set_options(timeout=30_000)


@asynccontextmanager
async def console_page(fleet):
    """A page that is signed in, and takes addresses from `/`."""
    await fleet.start("console", console={"port": 0})
    link = paths.console_file().read_text()
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM)
        page, errors = await browser.new_page(base_url=link.partition("/?")[0]), []
        page.on("pageerror", lambda error: errors.append(error))
        await page.goto(link)
        yield page
        await browser.close()
    assert errors == []


async def photograph(page, name):
    """Check that the page fits a phone. If SCREENSHOTS names a folder, keep pictures of it there."""
    for width, scheme in ((375, "light"), (1280, "dark"), (1280, "light")):
        await page.set_viewport_size({"width": width, "height": 800})
        assert await page.evaluate("document.documentElement.scrollWidth") <= width, page.url
        if folder := os.environ.get("SCREENSHOTS"):
            await page.emulate_media(color_scheme=scheme)
            await page.screenshot(path=Path(folder, f"{name}-{width}-{scheme}.png"), full_page=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def fact(page, label):
    return page.locator(f".facts dt:text-is('{label}') + dd")


def cells(page, heading):
    return page.locator(f"td[data-label='{heading}']")


async def store(fleet, table, key, record):
    """Put a record in place, for a state that would take its worker long to reach."""
    await Store(await fleet.bus(), table).update(key, lambda *_: Change(record))

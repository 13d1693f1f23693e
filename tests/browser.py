"""A real browser from PATH, with its own use of the network switched off."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

from tests.kit import skip_outside_ci

PROGRAMS = ["chromium", "google-chrome", "chromium-browser"]
DISABLED_FEATURES = [
    # Chromium would load these pages and a spare process for each test, which takes a second.
    *["WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "SpareRendererForSitePerProcess"],
    # This list replaces Playwright's own, which has these.
    *["HttpsUpgrades", "MediaRouter", "OptimizationHints", "PaintHolding", "Translate"],
]
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    f"--disable-features={','.join(DISABLED_FEATURES)}",
    "--no-first-run",
]


@contextlib.contextmanager
def launch_chromium():
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if program is None:
        skip_outside_ci("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)

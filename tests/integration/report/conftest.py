import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from review_page import ReviewPage

TIMEOUT_MILLISECONDS = 120_000
VIEWPORT = {"width": 1280, "height": 720}
BROWSER_NAME = os.environ.get("TEST_BROWSER", "chromium")
PROGRAM_NAMES = {"chromium": ["chromium", "google-chrome"], "firefox": ["firefox-esr", "firefox"]}
# This channel drives an unpatched Firefox through WebDriver BiDi. The download panel would take the keyboard focus.
FIREFOX_OPTIONS = {
    "channel": "moz-firefox",
    "firefox_user_prefs": {"browser.download.alwaysOpenPanel": False},
}


def skip_unless_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def launch_browser(playwright, download_directory):
    program_names = PROGRAM_NAMES[BROWSER_NAME]
    executable = next(filter(None, map(shutil.which, program_names)), None)
    if not executable:
        skip_unless_ci(f"needs {' or '.join(program_names)} on the PATH")
    options = FIREFOX_OPTIONS if BROWSER_NAME == "firefox" else {}
    return playwright[BROWSER_NAME].launch(
        executable_path=executable, downloads_path=download_directory, **options
    )


@pytest.fixture(scope="module")
def download_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def browser_context(download_directory):
    """Playwright keeps an event loop running in this thread, so it must stop before the next module starts."""
    with sync_playwright() as playwright, launch_browser(playwright, download_directory) as browser:
        context = browser.new_context(viewport=VIEWPORT)
        context.set_default_timeout(TIMEOUT_MILLISECONDS)
        expect.set_options(timeout=TIMEOUT_MILLISECONDS)
        yield context


@pytest.fixture(scope="module")
def axe_script():
    """The source of axe-core, which npm installs on first use."""
    directory = Path(__file__).parent
    script_file = directory / "node_modules" / "axe-core" / "axe.min.js"
    if not script_file.exists():
        if not shutil.which("npm"):
            skip_unless_ci("needs npm on the PATH")
        subprocess.run(
            ["npm", "install", "--no-package-lock", "--no-audit", "--ignore-scripts"],
            cwd=directory,
            check=True,
        )
    return script_file.read_text(encoding="utf-8")


@pytest.fixture
def review(browser_context, download_directory, tmp_path):
    """A `ReviewPage`. The test fails if the page throws, violates its security policy or requests another URL."""
    page, errors = browser_context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: request.url.endswith("report.html") or errors.append(request.url))
    yield ReviewPage(page, tmp_path, download_directory)
    page.evaluate("try { localStorage.clear() } catch {}")
    page.close()
    assert errors == []

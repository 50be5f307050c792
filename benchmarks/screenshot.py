"""Takes the README's screenshot: python benchmarks/screenshot.py DIR/report.html docs/review.png"""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright


def main() -> None:
    parser = argparse.ArgumentParser(description="Take a screenshot of a review page.")
    parser.add_argument("report", type=Path)
    parser.add_argument("png", type=Path)
    parser.add_argument("--keys", default="", help="review keys to press first, such as aarj")
    parser.add_argument("--dark", action="store_true")
    arguments = parser.parse_args()
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        parser.error("neither chromium nor google-chrome is on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 1366, "height": 768},
            device_scale_factor=1.5,
            color_scheme="dark" if arguments.dark else "light",
        )
        page.goto(arguments.report.resolve().as_uri())
        page.keyboard.type(arguments.keys)
        page.screenshot(path=arguments.png)


if __name__ == "__main__":
    main()

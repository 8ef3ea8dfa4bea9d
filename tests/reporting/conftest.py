import os
import shutil

import pytest


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("needs chromium and chromedriver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in [
        *flags.split(),
        f"user-data-dir={tmp_path_factory.mktemp('chromium')}",
        "window-size=1200,900",
    ]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def visit(chromium):
    """Opens a page, which must then log no error, such as a breach of its policy, and fit the window."""
    chromium.get("about:blank")
    chromium.get_log("browser")  # reading empties it of what Chromium's own start page logged

    def visit(path):
        chromium.get(path.as_uri())
        assert chromium.execute_script("return document.body.scrollWidth <= innerWidth")
        return chromium

    yield visit
    assert chromium.get_log("browser") == []

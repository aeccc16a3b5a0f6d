"""Stock Chromium and Firefox, driven through WebDriver, with no access to other hosts."""

import os
import shutil
import time
from contextlib import contextmanager, suppress

from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

PROGRAMS = {
    "chromium": (["chromium", "chromium-browser", "google-chrome"], ["chromedriver"]),
    "firefox": (["firefox-esr", "firefox"], ["geckodriver"]),
}
CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",  # a container's /dev/shm may be too small
    "--disable-audio-output",
    "--disable-smooth-scrolling",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1000,700",
    "--force-device-scale-factor=0.5",  # software rendering takes most of the tests' time
    "--disable-features=BackForwardCache,SpareRendererForSitePerProcess",
    "--disable-site-isolation-trials",
    "--renderer-process-limit=1",
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "media.autoplay.default": 0,
    "browser.download.folderList": 2,  # the directory in browser.download.dir
    "browser.download.alwaysOpenPanel": False,
    "fission.autostart": False,  # one content process, which is faster to start
    "dom.ipc.processPrelaunch.enabled": False,
    "layout.frame_rate": 10,
    "ui.caretBlinkTime": 0,
    "browser.sessionhistory.max_total_viewers": 0,
    "places.history.enabled": False,
}
# Records the samples or the file that the page plays, and its errors. Animations end at once, to save time.
CAPTURE_SCRIPT = """
window.captured = [];
window.errors = [];
const start = AudioBufferSourceNode.prototype.start, play = HTMLMediaElement.prototype.play;
AudioBufferSourceNode.prototype.start = function (when) {
  captured.push([...this.buffer.getChannelData(0)]);
  start.call(this, when);
};
HTMLMediaElement.prototype.play = function () {
  captured.push({file: this.src, start: this.currentTime});
  return play.call(this);
};
const animate = Element.prototype.animate;
Element.prototype.animate = function (keyframes) { return animate.call(this, keyframes, 0); };
addEventListener("error", (event) => errors.push(event.message));
addEventListener("unhandledrejection", (event) => errors.push(`${event.reason} ${event.reason.stack}`));
addEventListener("securitypolicyviolation", (event) => errors.push(event.violatedDirective));
"""


def find_programs(name):
    """Return the paths of the browser `name` and of its driver, or None if either is not on PATH."""
    paths = [next(filter(None, map(shutil.which, names)), None) for names in PROGRAMS[name]]
    return paths if all(paths) else None


def launch_browser(name, download_directory):
    browser_path, driver_path = find_programs(name)
    if name == "chromium":
        options = webdriver.ChromeOptions()
        options.arguments.extend(
            CHROMIUM_FLAGS + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        )
        preferences = {"download.default_directory": str(download_directory)}
        options.add_experimental_option(
            "prefs", preferences | {"profile.default_content_setting_values.automatic_downloads": 1}
        )
        options.binary_location = browser_path
        return Page(webdriver.Chrome(options, webdriver.ChromeService(driver_path)), download_directory)
    options = webdriver.FirefoxOptions()
    options.arguments.extend(["--headless", "--width=1000", "--height=640"])
    options.preferences.update(FIREFOX_PREFERENCES | {"browser.download.dir": str(download_directory)})
    options.binary_location = browser_path
    return Page(webdriver.Firefox(options, webdriver.FirefoxService(driver_path)), download_directory)


def wait_until(condition, timeout=120):
    """Return the first true result of `condition`. Each call is a WebDriver request, so the interval grows."""
    start_time = time.monotonic()
    while not (result := condition()):
        elapsed = time.monotonic() - start_time
        assert elapsed < timeout, f"condition not met within {timeout} s"
        time.sleep(0.03 + elapsed / 4)
    return result


def wait_for_value(compute, expected):
    """Wait until `compute` returns `expected`, and otherwise fail with the difference."""
    with suppress(AssertionError):
        wait_until(lambda: compute() == expected)
    assert (actual := compute()) == expected, f"expected {expected!r}, got {actual!r}"


class Page:
    """A browser that shows the report or the workbench."""

    def __init__(self, driver, download_directory):
        self.driver, self.download_directory = driver, download_directory

    def open(self, url):
        self.driver.get(url)
        self.wait_for_element("body[data-view]")
        self.evaluate(CAPTURE_SCRIPT)

    def reload(self):
        self.open(self.driver.current_url)

    @contextmanager
    def open_second_tab(self):
        url, first_tab = self.driver.current_url, self.driver.current_window_handle
        self.driver.switch_to.new_window("tab")
        try:
            self.open(url)
            yield
        finally:
            self.driver.close()
            self.driver.switch_to.window(first_tab)

    def evaluate(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def list_texts(self, selector):
        """Return the text of each match that is displayed, or its value if it is an input."""
        return self.evaluate(
            "return [...document.querySelectorAll(arguments[0])].filter((node) => node.checkVisibility())"
            ".map((node) => node.matches('input') ? node.value : node.textContent)",
            selector,
        )

    def get_text(self, selector):
        return "".join(self.list_texts(selector)[:1])

    def wait_for_text(self, selector, text):
        wait_for_value(lambda: text if text in (found := self.get_text(selector)) else found, text)

    def wait_for_element(self, selector, index=0):
        return wait_until(lambda: self.driver.find_elements(By.CSS_SELECTOR, selector)[index:])[0]

    def click(self, selector, index=0):
        try:
            self.wait_for_element(selector, index).click()
        except StaleElementReferenceException:  # a response from the server has redrawn it
            self.click(selector, index)

    def double_click(self, selector):
        ActionChains(self.driver, 0).double_click(self.wait_for_element(selector)).perform()

    def drag(self, selector, start_x, end_x):
        """Drag between two horizontal offsets in pixels from the centre of an element."""
        chain = ActionChains(self.driver, 0).move_to_element_with_offset(
            self.wait_for_element(selector), start_x, 0
        )
        chain.click_and_hold().move_by_offset(end_x - start_x, 0).release().perform()

    def select_option(self, selector, value):
        Select(self.wait_for_element(selector)).select_by_value(value)
        self.evaluate("document.activeElement.blur()")

    def press(self, *keys):
        ActionChains(self.driver, 0).send_keys(*keys).perform()

    def enter_text(self, key, text):
        """Press the `key` that focuses a field, replace its selection by `text` in one input event, and press Enter."""
        self.press(key)
        self.evaluate("document.execCommand('insertText', false, arguments[0])", text)
        self.press(Keys.ENTER)

    def list_terms(self):
        """Return the number, label and size of each term in the viewport."""
        rows = self.evaluate(
            "return [...document.querySelectorAll('#list .row')].map((row) =>"
            " ['.number', '.label-text', '.size'].map((name) => row.querySelector(name)?.textContent ?? ''))"
        )
        return [(int(number[1:]), label, int(size)) for number, label, size in rows]

    def capture_playback(self, action):
        self.evaluate("captured.length = 0")
        action()
        return wait_until(lambda: self.evaluate("return captured[0]"))

    def capture_download(self, action, path):
        """Move the file that `action` downloads to `path`, and return that."""
        action()
        file = self.download_directory / "labels.csv"
        wait_until(lambda: [*self.download_directory.iterdir()] == [file] and file.stat().st_size)
        return shutil.move(file, path)

    def load_labels(self, path):
        self.wait_for_element("#labels-file").send_keys(str(path))

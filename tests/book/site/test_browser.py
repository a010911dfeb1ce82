"""Read the built site in a real browser, from a server on the loopback address."""

import functools
import http.server
import io
import shutil
import threading
from urllib.parse import unquote, urldefrag

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from probebook import audit
from probebook.interventions.result import Intervention
from probebook.storage.runs import load_run
from probebook_book.chapters.nonlinear.experiments import xor_plane
from probebook_book.runner.locations import book_root

pytestmark = pytest.mark.built
SITE = book_root() / "_build" / "html"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
FACTS = """async () => {
  document.querySelectorAll("article details").forEach((fold) => (fold.open = true));
  await window.MathJax?.startup?.promise;
  const all = (selector) => [...document.querySelectorAll(selector)];
  await Promise.allSettled(all("article img").map((image) => image.decode()));
  const prose = document.querySelector("article").cloneNode(true);
  prose.querySelectorAll("pre, code, script, mjx-container").forEach((node) => node.remove());
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const wide = all("article *").filter((box) => box.scrollWidth > box.clientWidth + 2);
  const cut = wide.filter((box) => /auto|scroll/.test(getComputedStyle(box).overflowX));
  const hinted = (box) => box.previousElementSibling?.matches(".scroll-hint:not([hidden])");
  return {
    cut: cut.map((box) => [Boolean(hinted(box)), box.className]),
    formulas: all(".math").length,
    rendered: all(".math mjx-container").length,
    errors: all("mjx-merror, [data-mml-node=merror]").length,
    images: all("article img").map((image) => [image.naturalWidth, image.alt]),
    links: all("a[href]").map((link) => link.href),
    anchors: all("[id]").map((node) => node.id),
    downloads: all(".downloads li").map((entry) => entry.textContent),
    prose: prose.textContent,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  };
}"""
REPORT = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const lines = (cell) => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    return range.getClientRects().length;
  };
  const broken = all("th").filter((cell) => lines(cell) > cell.textContent.split(/[ -]/).length);
  return {
    broken: broken.map((cell) => cell.textContent),
    figures: all("img").map((image) => image.width),
    boxes: all(".scroll, pre").map((box) => [
      box.scrollWidth > box.clientWidth,
      getComputedStyle(box, "::before").display === "block",
    ]),
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  };
}"""


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def is_error(said):
    """The browser asks for an icon by itself, which the site does not have."""
    return said.type == "error" and not said.location["url"].endswith("favicon.ico")


@pytest.fixture(scope="module")
def address():
    handler = functools.partial(Handler, directory=SITE)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def tab(address):
    """A tab as wide as a phone. A request for another host is stopped, and noted in ``strays``."""
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    assert program, f"The browser test needs one of {BROWSERS} on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        tab = browser.new_page(viewport={"width": 390, "height": 800})
        tab.strays, tab.missing, tab.errors = [], [], []
        tab.on("pageerror", lambda error: tab.errors.append((tab.url, error.message)))
        tab.on("console", lambda said: is_error(said) and tab.errors.append((tab.url, said.text)))
        tab.route(
            lambda url: not url.startswith(address),
            lambda route: (tab.strays.append(route.request.url), route.abort()),
        )
        tab.on("response", lambda reply: reply.status >= 400 and tab.missing.append(reply.url))
        yield tab
        browser.close()


@pytest.fixture(scope="module")
def pages(tab, address):
    found = {}
    for file in [*SITE.glob("book/**/*.html"), *SITE.glob("notebooks/*.html")]:
        name = file.relative_to(SITE).as_posix()
        tab.goto(address + name)
        found[name] = tab.evaluate(FACTS)
    assert len(found) > 20
    return found


def test_no_request_leaves_the_site_or_fails(pages, tab):
    assert tab.strays == [] and tab.missing == []


def test_no_script_fails(pages, tab):
    assert tab.errors == []


def test_mathematics_is_rendered(pages):
    assert pages["notebooks/primer.html"]["formulas"] > 5
    for name, page in pages.items():
        assert (page["rendered"], page["errors"]) == (page["formulas"], 0), name
        assert not any(raw in page["prose"] for raw in ("$", "\\frac", "{glue", "{term}")), name


def test_every_image_loads_and_is_described(pages):
    assert len(pages["notebooks/readability.html"]["images"]) > 5
    for name, page in pages.items():
        assert all(width > 100 and len(alt) > 30 for width, alt in page["images"]), name


def test_every_internal_link_arrives(pages, address):
    for name, page in pages.items():
        for link in (link for link in page["links"] if link.startswith(address)):
            target, anchor = map(unquote, urldefrag(link.removeprefix(address)))
            assert (SITE / target).is_file(), (name, link)
            assert not anchor or anchor in pages[target]["anchors"], (name, link)


def test_no_page_is_wider_than_a_phone(pages):
    assert [name for name, page in pages.items() if page["overflow"] > 0] == []


def test_whatever_a_phone_cuts_off_says_that_it_scrolls(pages):
    cut = [(name, *box) for name, page in pages.items() for box in page["cut"]]
    assert cut and [(name, kind) for name, hinted, kind in cut if not hinted] == []


@pytest.mark.parametrize(
    ("words", "chapter"),
    [
        ("steering", "nonlinear-5-steering"),
        ("MDL", "nonlinear-4-code-length"),
        ("control task", "nonlinear-3-selectivity"),
        ("linear probe", "nonlinear-1-boundary"),
        ("logistic regression", "nonlinear-1-boundary"),
    ],
)
def test_search_finds_the_chapter_that_teaches_a_term(tab, address, words, chapter):
    tab.goto(f"{address}search.html?q={words}")
    found = tab.locator(f"#search-results a[href*={chapter}]").first
    expect(found).to_be_visible(timeout=60_000)
    assert tab.strays == []


def test_the_line_through_xor_follows_the_keyboard_and_the_pointer(tab, address):
    Z, y = xor_plane(seed=1)
    tab.goto(f"{address}notebooks/nonlinear-1-boundary.html")
    said = tab.locator("#xor-line output")
    tab.get_by_label("Shift").press("ArrowRight")
    expect(said).to_contain_text(f"Accuracy {((Z[:, 0].round(2) > 0.05) == y).mean():.1%}")
    picture = tab.locator("#xor-line svg")
    side = picture.bounding_box()["width"]
    picture.click(position={"x": 0.575 * side, "y": 0.575 * side})  # into the bottom right
    assert abs(int(tab.get_by_label("Turn").input_value()) - 315) < 4
    assert float(said.text_content().split()[1].rstrip("%.")) > 58


def test_the_margins_slider_starts_at_the_chapters_verdicts_and_changes_them(tab, address):
    tab.goto(f"{address}notebooks/readability.html")
    shown = tab.locator("#move-the-margin .verdict")
    stored = load_run(book_root() / "data" / "readability-mnist").table("verdicts.csv")["verdict"]
    assert [each.split()[0] for each in shown.all_text_contents()] == list(
        stored.str.split().str[0]
    )
    for key, equivalent in {"Home": 0, "End": len(stored) - 1}.items():
        tab.locator("#move-the-margin input").press(key)
        assert shown.all_text_contents().count("equivalent") == equivalent


@pytest.mark.parametrize(
    ("chapter", "widget"),
    [("nonlinear-1-boundary", "#xor-line"), ("readability", "#move-the-margin")],
)
def test_after_back_a_widget_shows_the_result_of_its_sliders(tab, address, chapter, widget):
    tab.goto(f"{address}notebooks/{chapter}.html")
    slider, said = tab.locator(f"{widget} input").last, tab.locator(f"{widget} output")
    results = {slider.input_value(): said.text_content()}
    slider.press("Home")
    results[slider.input_value()] = said.text_content()
    assert len(set(results.values())) == 2
    tab.goto(f"{address}book/glossary.html")
    tab.go_back()
    assert said.text_content() == results[slider.input_value()]


def test_the_margins_band_ends_at_its_ticks_on_the_axis(tab, address):
    tab.goto(f"{address}notebooks/readability.html")
    widget = tab.locator("#move-the-margin")
    points = widget.locator("input").get_attribute("aria-valuetext").split()[0]
    band = widget.locator(".band").last.bounding_box()
    for text, edge in {f"−{points}": band["x"], points: band["x"] + band["width"]}.items():
        tick = widget.locator(".axis").get_by_text(text, exact=True).bounding_box()
        assert tick["x"] + tick["width"] / 2 == pytest.approx(edge, abs=2)


def test_a_tap_in_the_contents_closes_the_drawer_and_shows_the_section(tab, address):
    tab.goto(f"{address}notebooks/primer.html")
    tab.locator("button.secondary-toggle").click()
    tab.locator("dialog[open] a[href='#exercises']").click()
    expect(tab.locator("dialog[open]")).to_have_count(0)
    expect(tab.locator("#exercises > h2")).to_be_in_viewport()


def test_a_search_result_quotes_only_the_article(tab, address):
    tab.goto(f"{address}search.html?q=steering")
    chapter = tab.locator("#search-results li:has(> a[href*=nonlinear-5]) p.context")
    expect(chapter.first).to_be_visible(timeout=60_000)
    quoted = " ".join(tab.locator("#search-results p.context").all_text_contents())
    assert not any(word in quoted for word in (".ipynb", ".pdf", "Contents"))


def test_a_third_level_heading_is_lighter_than_a_second(tab, address):
    tab.goto(f"{address}book/glossary.html")
    second, third = tab.evaluate(
        """() => ["h2", "h3"].map((name) => {
          const heading = document.createElement(name);
          document.querySelector("article").append(heading);
          const { fontSize, fontWeight } = getComputedStyle(heading);
          return { size: parseFloat(fontSize), weight: Number(fontWeight) };
        })"""
    )
    assert third["size"] < second["size"] and third["weight"] <= second["weight"]


def brightness(element):
    """The median grey level of what the screen shows, from 0 to 255."""
    return np.median(Image.open(io.BytesIO(element.screenshot())).convert("L"))


def test_figures_and_widgets_follow_the_theme(tab, address):
    for scheme, low, high in (("dark", 0, 60), ("light", 200, 255)):
        tab.emulate_media(color_scheme=scheme)
        tab.goto(f"{address}notebooks/nonlinear-1-boundary.html")
        for part in (".cell_output img", "#xor-line svg"):
            assert low <= brightness(tab.locator(part).first) <= high, (scheme, part)


def test_every_download_is_described(pages):
    entries = [entry for page in pages.values() for entry in page["downloads"]]
    assert len(entries) > 50 and [entry for entry in entries if ": " not in entry] == []


@pytest.fixture(scope="module", params=["audit", "interventions"])
def report(request, tmp_path_factory):
    """The ``report.html`` of a small audit, and of a small intervention."""
    folder = tmp_path_factory.mktemp("report") / request.param
    if request.param == "audit":
        Z = np.random.default_rng(0).normal(size=(200, 2, 3))
        audit(Z, Z[:, 1, 0] > 0).save(folder)
    else:
        stored = book_root() / "tests" / "compatibility" / "rules-1" / "intervention"
        Intervention(load_run(stored)).save(folder)
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("width", "scheme"), [(390, "dark"), (1280, "light")])
def test_a_report_is_legible_and_says_what_scrolls(tab, report, width, scheme):
    size = {"width": width, "height": 800}
    with tab.context.browser.new_page(viewport=size, color_scheme=scheme) as page:
        page.set_content(report)
        assert (brightness(page.locator("img").first) < 60) == (scheme == "dark")
        facts = page.evaluate(REPORT)
    assert facts["overflow"] == 0 and facts["broken"] == []
    assert min(facts["figures"]) >= min(width - 40, 600)
    assert all(cut == hinted for cut, hinted in facts["boxes"])
    assert width > 600 or any(cut for cut, _ in facts["boxes"])

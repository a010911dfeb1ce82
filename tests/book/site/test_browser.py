"""Read the built site in a real browser, from a server on the loopback address."""

import functools
import http.server
import shutil
import threading
from urllib.parse import unquote, urldefrag

import pytest
from playwright.sync_api import expect, sync_playwright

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
    prose: prose.textContent,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  };
}"""


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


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
        tab.strays, tab.missing = [], []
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

"""The page in headless Chromium."""

from tests.harness.support.waiting import eventually, eventually_equal
from tests.page.support import MARKUP, get, healthy

NAMES = ".name b"
CART = "[id='name:eureka::cart']"
WIDTH_OF = "document.querySelector(arguments[0]).getBoundingClientRect().width"


def test_it_goes_from_empty_to_failing_to_no_answer_without_a_reload(
    browser, serve, shop, eureka_fake
):
    daemon = serve()
    eventually(lambda: "Names appear here" in get(daemon, "/").text)
    browser.console()
    browser.open(daemon.page_url)
    browser.evaluate("window.isFirstLoad = true")
    assert browser.texts("h1") == ["No names yet"]

    for number in range(3):
        eureka_fake.register("cart", f"vm-{number}", f"10.9.0.{number}")
    shop.service("cart")
    pod = shop.pod(app="cart")
    eventually_equal(lambda: browser.texts("h1, .share"), ["No problems", "25%"])
    here, whole = (browser.evaluate(WIDTH_OF, each) for each in (".bar .here", ".bar"))
    assert round(100 * here / whole) == 25
    browser.click(f"{CART} summary")

    shop.annotate("Service", "cart", {"svcmirror/port": "htpp"})
    eventually_equal(lambda: browser.texts("h1"), ["1 name with problems"])
    assert browser.texts("summary .fix") == ["write one of http (8080)"]
    assert f"{pod.ip}:8080" in browser.texts("td")  # The row has stayed open.
    assert any("shop/cart faulty" in line for line in browser.texts(".actor"))
    assert browser.console() == []

    daemon.stop()
    eventually(lambda: browser.texts("#offline"))
    assert browser.texts(NAMES) == ["cart"]
    assert browser.evaluate("window.isFirstLoad")


def test_typing_searches_and_the_filters_keep_the_search(browser, serve, shop):
    for name in ("cart", "carrier", "search"):
        shop.service(name)
        shop.pod(app=name, ready=name != "carrier")
    daemon = serve()
    eventually_equal(lambda: sum(map(sum, healthy(daemon).values())), 2)
    browser.open(daemon.page_url)
    eventually_equal(lambda: browser.texts(NAMES), ["carrier", "cart", "search"])

    browser.type("body", "/CAR")

    eventually_equal(lambda: browser.texts(NAMES), ["carrier", "cart"])
    assert browser.evaluate("location.search") == "?q=CAR"
    browser.click("#tab-problems")
    eventually_equal(lambda: browser.texts(NAMES), ["carrier"])
    assert "not ready" in browser.texts("td")


def test_a_registrys_text_stays_text_and_fits_a_phone(browser, serve, shop, eureka_fake):
    eureka_fake.register("cart", MARKUP + "x" * 200)
    shop.service("cart")
    shop.pod(app="cart")
    daemon = serve()
    eventually_equal(lambda: healthy(daemon), {"cart": (1, 0, 1)})
    browser.open("about:blank")
    browser.console()

    backgrounds = set()
    for dark in (False, True):
        browser.open(f"{daemon.page_url}/?q=cart", width=360, dark=dark)
        assert any(MARKUP in text for text in browser.texts("td"))
        assert browser.evaluate("document.querySelectorAll('main img, #planted').length") == 0
        assert browser.evaluate("document.documentElement.scrollWidth") == 360
        backgrounds.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))

    assert len(backgrounds) == 2
    loaded = browser.evaluate("performance.getEntriesByType('resource').map(each => each.name)")
    assert {url.rpartition("/")[0] for url in loaded} == {daemon.page_url}
    assert browser.console() == []

"""The flame graph page in a real browser, and speedscope files. The profile is made_profile.c's."""

import json
import os

import browser
import pytest
from foreign_pprof import write_pprof
from harness import ASAN_RUNTIME, SOURCE, workload
from moments import MOMENTS, Stretch, steps_in
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

AWKWARD = "</script><img src=x onerror=alert(1)><!-- \"'\\\u2028\ufffd"


class Page:
    def __init__(self, driver, path):
        self.driver = driver
        driver.get(path.as_uri())

    def __getitem__(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self[selector].get_property("textContent")

    def table(self):
        """Each function's figures, in the order shown."""
        rows = self.driver.execute_script(
            "return [...byId('rows').rows].map(row => [...row.cells].map(c => c.textContent))"
        )
        return {row[-1]: row[:-1] for row in rows}

    def graph(self):
        return self.driver.execute_script(
            "return app.flame.rows.map(row => row.map(box => app.flame.tree.label(box.node)))"
        )

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def move(self, selector, share, y):
        """Moves the mouse to this fraction of the element's width, `y` pixels from its top."""
        target = self[selector]
        x, y = target.rect["width"] * (share - 0.5), y - target.rect["height"] / 2
        return ActionChains(self.driver, 0).move_to_element_with_offset(target, int(x), int(y))

    def pick(self, menu, label):
        self[f"#{menu} summary"].click()
        rows = WebDriverWait(self.driver, 60, 0.05).until(
            lambda driver: driver.find_elements(By.CSS_SELECTOR, f"#{menu} label")
        )
        [row] = [row for row in rows if row.get_property("title") == label]
        row.click()
        self.press(Keys.ESCAPE)


@pytest.fixture(scope="module")
def driver():
    if ASAN_RUNTIME:
        pytest.skip("the browser runs no sanitized code")
    with browser.start() as started:
        yield started


@pytest.fixture
def page(driver, harness):
    harness.run([workload("made-profile"), 0, "made.html"])
    yield Page(driver, harness.folder / "made.html")
    assert driver.get_log("browser") == []


def test_names_and_tags_are_escaped_and_nothing_can_be_fetched(page):
    assert page.driver.title == "shop</title> · ringprof"
    assert page.graph()[2:] == [
        ["serve", "index", "__proto__"],
        ["parse", "serve", "parse", AWKWARD],
    ]
    page.pick("tags", f"__proto__ = {AWKWARD}")
    assert list(page.table()) == [AWKWARD, "__proto__", "main"]
    assert page.driver.find_elements(By.TAG_NAME, "img") == []
    refused = page.driver.execute_async_script(
        "addEventListener('securitypolicyviolation', e => arguments[0](e.effectiveDirective));"
        "fetch('data:,x').catch(() => {})"
    )
    assert refused == "connect-src"
    page.driver.get_log("browser")


def test_hover_zoom_invert_and_keys(page):
    page.move("#flame", 0.55, 6 + 21 * 2 + 10).perform()
    assert page["#tooltip"].text.split("\n")[:4] == ["index", "Total", "3.00 s", "27.3%"]
    assert "src/shop.c:20" in page["#tooltip"].text
    page.move("#flame", 0.55, 6 + 21 * 2 + 10).click().perform()
    assert page.graph() == [["all"], ["main"], ["index"], ["parse"]]
    page.press(Keys.ESCAPE, Keys.LEFT, Keys.DOWN, Keys.RIGHT)
    assert page.text("#status").startswith("serve · Total 1.00 s")
    page.press(Keys.ENTER)
    assert page.graph() == [["all"], ["main"], ["serve"], ["serve"]]
    page.press("i")
    assert page.graph()[1][0] == "parse"
    assert page.graph()[2][:2] == ["serve", "index"]


def test_search_and_table_count_a_stack_once(page):
    assert page.table()["serve"] == ["1.00 s", "9.1%", "5.00 s", "45.5%"]
    assert next(iter(page.table())) == "parse"
    page["th:nth-child(3) button"].click()
    assert list(page.table())[:3] == ["main", "parse", "serve"]
    page.press("/", "/serve|parse/")
    assert (page.text("#matched"), list(page.table())) == ("72.7% · 8.00 s", ["parse", "serve"])
    page.press(Keys.ESCAPE, "/", "/(/")
    assert page.text("#matched") == "wrong expression"


def test_filters_types_and_the_timeline(page):
    Select(page["#type"]).select_by_visible_text("Samples")
    page.pick("threads", "thread 7/8")
    assert page.table()["main"][2] == "500"
    page.pick("tags", "route = search")
    assert page.table()["main"][2] == "300"
    page["#reset"].click()
    fifth = page["#timeline"].rect["width"] // 5
    page.move("#timeline", 0.55, 40).click_and_hold().move_by_offset(fifth, 0).release().perform()
    assert page.graph() == [["all"], ["main"], ["index"], ["parse"]]
    assert 195 <= int(page.table()["main"][2]) <= 220
    page.press(Keys.LEFT * 6)
    assert "serve" in page.table()


def test_both_themes_paint_the_graph(page):
    def color():
        return page.driver.execute_script(
            "const copy = new OffscreenCanvas(400, 50).getContext('2d');"
            "copy.drawImage(byId('flame'), 0, 0);"
            "return [...copy.getImageData(300, 37, 1, 1).data]"
        )

    light = color()
    page.press("d")
    assert light[3] == color()[3] == 255
    assert sum(color()) < sum(light)


def test_a_differential_graph(page, harness):
    harness.run([workload("made-profile"), 0, "a.pb.gz"])
    harness.run([workload("made-profile"), 50, "b.pb.gz"])
    harness.ringprof("diff", "a.pb.gz", "b.pb.gz", "-o", "diff.html")
    page = Page(page.driver, harness.folder / "diff.html")
    assert page.text("#summary") == "CPU time: 11.0 s → 500 ms (−95.5%)"
    assert page.table()["parse"] == ["−7.00 s", "−7.00 s", "7.00 s", "0"]
    page.press("n")
    assert page.table()["parse"][2] == "318 ms"


def test_a_comparison_of_any_types_with_negative_values_and_shared_names(driver, harness):
    types = ["alloc_space/bytes", "energy/joules"]
    long_name = "a_long_name_" * 20
    for path, values in {"a": [[4096, 30], [1024, -10]], "b": [[4096, -30], [-1024, 50]]}.items():
        stacks = [f"main;{long_name}@/{path}/{file}" for file in ("billing.c", "mailer.c")]
        write_pprof(harness.folder / path, types, dict(zip(stacks, values, strict=True)))
    harness.ringprof("diff", "--type", "energy", "a", "b", "-o", "diff.html")
    page = Page(driver, harness.folder / "diff.html")
    billing, mailer = f"{long_name} (billing.c)", f"{long_name} (mailer.c)"
    assert page.text("#summary") == "energy: 20 joules → 20 joules (±0%)"
    assert page.table()[billing] == ["−60 joules", "−60 joules", "30 joules", "−30 joules"]
    assert page.graph() == [["all"], ["main"], [billing, mailer]]
    assert driver.execute_script("return app.flame.tree.root.width") == 120
    place, table = page[".placed .faint"].rect, page["#functions"].rect
    assert place["width"] > 30 and place["x"] + place["width"] <= table["x"] + table["width"]
    Select(page["#type"]).select_by_visible_text("Allocated memory")
    assert page.table()[mailer] == ["−2.00 KiB", "−2.00 KiB", "1.00 KiB", "−1.00 KiB"]
    page["#search"].send_keys(f'"{long_name}"')
    assert set(page.table()) == {billing, mailer}
    assert driver.get_log("browser") == []


def test_a_real_run_has_threads_and_times(page, harness):
    result = harness.profile([workload("burn"), "200"], flags=["-o", "run.html"])
    page = Page(page.driver, harness.folder / "run.html")
    assert page.driver.execute_script("return app.selected.total") == result.folded.total_ns
    assert page["#timeline"].is_displayed()
    assert page.driver.execute_script("return app.data.after.info.threads")[1].startswith("burn ")


def timeline_of(harness, driver, kind, *steps):
    """The page's peak in cores or threads, its axis in nanoseconds, and the run's steps."""
    result = harness.ringprof("run", "--profile", kind, "-o", "run.html", "--", MOMENTS, *steps)
    Page(driver, harness.folder / "run.html")
    bars, bar_ns, start_ns = driver.execute_script(
        "const { bars, barNs, info } = app.timeline; return [[...bars], barNs, info.firstBucketNs]"
    )
    assert sum(bars) > 0.8 * driver.execute_script("return app.selected.total")
    return max(bars) / bar_ns, Stretch(start_ns, start_ns + len(bars) * bar_ns), result.stdout


@pytest.mark.parametrize(
    ("kind", "steps", "most"),
    [
        ("wall", ["servers:4", "wait_c:900", "reload:300", "wait_d:300"], 5),
        ("cpu", ["wait_a:300", "spin:100", "long_call:512", "unsampled:200", "wait_b:300"], 1),
        ("cpu", ["crowd:120"], min(8, len(os.sched_getaffinity(0)))),
    ],
)
def test_the_timeline_spans_the_run_and_shows_no_more_than_there_was(
    harness, driver, kind, steps, most
):
    peak, axis, printed = timeline_of(harness, driver, kind, *steps)
    assert 0 < peak < most + 0.05
    for step in steps_in(printed).values():
        assert axis.start_ns - 50_000_000 < step.start_ns < step.end_ns < axis.end_ns + 1_000_000


def test_speedscope_has_every_thread_in_the_order_of_time(harness):
    harness.run([workload("made-profile"), 0, "made.speedscope.json"])
    file = json.loads((harness.folder / "made.speedscope.json").read_text())
    assert file["$schema"] == "https://www.speedscope.app/file-format-schema.json"
    totals = {profile["name"]: profile["endValue"] for profile in file["profiles"]}
    assert totals == {"All threads": 11e9, "process 7": 5e9, "thread 7/8": 5e9}
    for profile in file["profiles"]:
        assert (profile["type"], profile["unit"]) == ("sampled", "nanoseconds")
        assert len(profile["samples"]) == len(profile["weights"])
        assert sum(profile["weights"]) == profile["endValue"] - profile["startValue"]
    last = [file["shared"]["frames"][frame] for frame in file["profiles"][2]["samples"][-1]]
    assert last == [{"name": name, "file": "src/shop.c"} for name in ("main", "__proto__", AWKWARD)]


def test_each_type_has_its_own_graph_and_unit(driver, harness):
    capture = SOURCE / "tests/formats/version-1-types.rcap"
    harness.ringprof("replay", capture, "-o", "types.html")
    page = Page(driver, harness.folder / "types.html")
    for name, total, kept in [
        ("Allocated memory", "11.7 KiB", "4.88 KiB"),
        ("Memory in use", "2.93 KiB", "2.93 KiB"),
        ("Allocated objects", "12", "5"),
        ("Objects in use", "3", "3"),
    ]:
        Select(page["#type"]).select_by_visible_text(name)
        assert page.text("#summary").startswith(f"{name}: {total} ·")
        assert page.table()["keep_blocks"][0] == kept
        assert page["#activity"].is_displayed() == ("use" not in name)
    Select(page["#type"]).select_by_visible_text("Wall time")
    assert page.text("#summary").startswith("Wall time: 314 ms") and "nap" in page.table()

    harness.ringprof("diff", "--type", "alloc_objects", capture, capture, "-o", "diff.html")
    page = Page(driver, harness.folder / "diff.html")
    assert page.text("#summary").startswith("Allocated objects: 12 → 12")
    assert driver.get_log("browser") == []

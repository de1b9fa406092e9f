"""The report as a real browser shows it."""

import json
import shutil

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.files import write_report
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.page import render_page
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.comparison import comparison
from fake.experiments import experiment
from fake.fleet_reports import write_host
from fake.reports import spike_of, write_result
from playwright.sync_api import expect, sync_playwright

MARKUP = '<img src="x.png">{{ 6 * 7 }}'


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def show(browser, folder, faults, others=()):
    (folder / "report.html").write_text(render_page(folder, faults, others))
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "report.html").as_uri())
    assert requests == [page.url]
    return page


def test_verdicts_come_worst_first_labels_are_overlaid_and_text_stays_text(browser, tmp_path):
    write_result(tmp_path, "good", 900, label=MARKUP)
    for host, worst in (("good", 20), ("close", 69), ("bad", 90), (MARKUP, 900)):
        write_result(tmp_path, host, worst, intruder=MARKUP)
    page = show(browser, tmp_path, {"good": "", "close": "", "bad": "", MARKUP: "", "lost": "unreachable"})
    assert page.locator("#verdicts td:nth-child(2)").all_text_contents() == ["lost", MARKUP, "bad", "close", "good"]
    assert page.locator("img").count() == 0
    assert MARKUP in page.locator("#host2 .causes").text_content()
    assert "≥ 400" in page.locator("#host2 .figures").text_content()
    for host, beyond in (("#host3", True), ("#host5", False)):
        chart = page.locator(f"{host} svg").first
        chart.scroll_into_view_if_needed()
        bars, limit = (
            chart.locator(path).evaluate("path => path.getBBox().x + path.getBBox().width")
            for path in (".l0", ".limit")
        )
        assert (bars > limit) == beyond
    assert page.locator("#host5 svg .l1").count() == 6
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.pdf().count(b"/Type /Page\n") >= 6


def test_a_spike_is_drawn_to_scale_beside_its_shares(browser, tmp_path):
    spike = spike_of(("thread", MARKUP, 200), ("irq", "eth0", 200), ("thread", MARKUP, 400), cpu=2)
    write_result(tmp_path, "bad", 800, spike=spike)
    page = show(browser, tmp_path, {"bad": ""})
    assert page.locator(".spike div").all_text_contents() == [f"thread {MARKUP}600 µs", "the interrupt eth0200 µs"]
    assert page.locator("img").count() == 0
    for width in (1100, 375):
        page.set_viewport_size({"width": width, "height": 800})
        page.locator(".spike").scroll_into_view_if_needed()
        lane, bar = (page.locator(part).last.bounding_box() for part in (".lane", ".lane i"))
        assert [bar["x"] - lane["x"], bar["width"]] == pytest.approx([lane["width"] / 4] * 2, abs=1)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_causes_of_an_earlier_release_are_shown_as_the_counts_that_they_are(browser, tmp_path):
    write_result(tmp_path, "old", 800)
    document = json.loads((path := tmp_path / "old/latency.json").read_text())
    run = document["runs"][0]
    del run["spike"], run["explanation"], run["disturbances"], run["exits"]
    run["causes"] = [{"cpu": 2, "kind": "irq", "what": "IRQ 61 (eth0) fired 9 times", "remedy": "rt_irq_pins"}]
    path.write_text(json.dumps(document))
    page = show(browser, tmp_path, {"old": ""})
    assert page.locator(".disturbances li").all_text_contents() == ["CPU 2: IRQ 61 (eth0) fired 9 times [rt_irq_pins]"]
    assert page.locator(".causes").count() == 0


def test_the_last_of_500_hosts_is_one_click_away(browser, tmp_path):
    for number in range(500):
        write_result(tmp_path, f"host-{number}", 20, cpus=[2, 3])
    page = show(browser, tmp_path, {f"host-{number}": "" for number in range(500)})
    page.get_by_text("host-499").first.click()
    expect(page.locator("#host500 h2")).to_be_in_viewport()
    assert page.locator("#host500 svg").count() == 2


def test_hosts_of_earlier_runs_stay_with_their_age_and_each_run_is_a_point(browser, tmp_path):
    for worst, label in ((20, "a"), (90, "b"), (30, "default")):
        write_result(tmp_path, "now", worst, label=label)
    write_result(tmp_path, "before", 20)
    page = show(browser, tmp_path, {"now": ""}, others=["now", "before", "never"])
    assert page.locator("#verdicts td:nth-child(2)").all_text_contents() == ["now", "before"]
    (now, before) = page.locator("#verdicts td:nth-child(6)").all_text_contents()
    assert now.startswith("1 s, no load, ") and "before this page" not in now
    assert "days before this page" in before
    assert [page.locator(f"#host1 .trend circle{kind}").count() for kind in ("", ".false")] == [3, 1]


def test_findings_maps_and_plans_fit_a_narrow_window_and_their_text_stays_text(browser, tmp_path):
    text = MARKUP + "w" * 120
    write_host(tmp_path, text, cpus=320, text=text, firmware=text)
    write_host(tmp_path, "small", cpus=2)
    page = show(browser, tmp_path, {}, [text, "small"])
    page.set_viewport_size({"width": 375, "height": 700})
    expect(page.locator("#finding1 .rank.high")).to_be_in_viewport()
    # Parts that are off the screen would otherwise not be laid out.
    page.add_style_tag(content="* { content-visibility: visible !important }")
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert (page.evaluate("document.documentElement.scrollWidth"), page.locator("img").count()) == (375, 0)
    assert all(text in page.locator(part).text_content() for part in ("#finding1", "#map1 .legend", "#map1 ul"))
    assert page.locator("#map1 .core div").count() == 320


def test_each_run_of_an_experiment_is_a_dot_beside_the_baselines_and_no_verdict_on_the_host(browser, tmp_path):
    name = MARKUP + "w" * 80
    candidates = {name: [10] * 30, "slow": [1000] * 30, **{f"same{number}": [100] * 30 for number in range(6)}}
    given = experiment([100] * 30, candidates)
    given["candidates"][name] = {"rt_sysctl": {name: name}}
    write_report(tmp_path / "tried/comparison.json", comparison(given))
    page = show(browser, tmp_path, {}, ["tried", "never"])
    assert (page.title(), page.locator(".badge").all_text_contents()) == ("1 host", ["not judged"] * 2)
    assert "Compared: 1 better, 6 not shown, 1 worse" in page.locator("#verdicts").text_content()
    assert page.locator(".dots .rank").all_text_contents() == ["better", "worse", *["not shown"] * 6]
    assert (page.locator(".strip i").count(), page.locator("img").count()) == (270, 0)
    assert page.locator(".candidate pre").first.text_content().count(name) == 2
    for width in (1100, 375):
        page.set_viewport_size({"width": width, "height": 800})
        page.locator(".dots").scroll_into_view_if_needed()
        strip = page.locator(".strip").first.bounding_box()
        dots = [page.locator(".strip i").nth(number).bounding_box() for number in (0, 30, 60, 61)]
        places = [(dot["x"] + dot["width"] / 2 - strip["x"]) / strip["width"] for dot in dots]
        assert places == pytest.approx([0.5, 0, 1, 1], abs=0.01)
        assert dots[2]["y"] < dots[3]["y"]
        assert page.evaluate("document.documentElement.scrollWidth") <= width

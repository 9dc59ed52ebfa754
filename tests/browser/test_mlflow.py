"""Two sweeps in MLflow's own UI, from the links that `sweeper ui` prints."""

import json
import signal
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from sweeper.state.front import shown_front
from tests.support.commands import REAL_MLFLOW, finish, start, sweeper, sweeper_json, unused_port
from tests.support.lucky_sweep import PICK, lucky_sweep, store_sweep
from tests.support.tracking_server import tracking_server

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)
_TALLEST_ROW_PX = 120


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    """The newer sweep has the luckier first runs, and more probed trials than a page has rows."""
    cwd = tmp_path_factory.mktemp("ui")
    better = store_sweep(lucky_sweep(0.85, 0.85, id="better"), cwd / "better")
    lucky = store_sweep(lucky_sweep(probed=110, id="lucky"), cwd / "lucky")
    sweeper("report", "better", cwd=cwd, env=REAL_MLFLOW)
    process = start("ui", "lucky", "--json", "--port", unused_port(), cwd=cwd, env=REAL_MLFLOW)
    try:
        lines = []
        while (line := process.stdout.readline()) not in ("}\n", ""):
            lines.append(line)
        yield SimpleNamespace(**json.loads("".join(lines) + "}"), lucky=lucky, better=better)
    finally:
        process.send_signal(signal.SIGTERM)
        finish(process, expect=130)


def assert_opens_on_the_plot(page, url):
    page.goto(url)
    report = page.frame_locator("iframe")
    expect(report.locator("#answer")).to_contain_text(f"rial {PICK}")
    expect(report.locator("#front-chart .point").first).to_be_attached()
    expect(report.locator("#front-chart")).to_be_in_viewport(ratio=0.95)


def test_the_link_opens_on_the_plot(page, ui):
    assert_opens_on_the_plot(page, ui.sweep_url)


def test_a_server_that_proxies_artifacts_shows_the_same(page, ui, tmp_path):
    port = unused_port()
    with tracking_server(tmp_path, port):
        options = ("--tracking-uri", f"http://127.0.0.1:{port}")
        links = sweeper_json("ui", ui.lucky.path, *options, cwd=tmp_path, env=REAL_MLFLOW)
        assert len(list(tmp_path.glob("mlartifacts/**/report.html"))) == 1
        assert_scatter_gives_the_front(page, links["scatter_url"], ui.lucky)
        assert_opens_on_the_plot(page, links["sweep_url"])


def test_the_reports_tables_are_readable_there(page, ui):
    page.goto(ui.sweep_url)
    rows = page.frame_locator("iframe").locator("#front tr[data-trial]")
    rows.first.scroll_into_view_if_needed()
    expect(rows.first).to_be_in_viewport()
    every_row = page.frame_locator("iframe").locator("tr:visible")
    heights = every_row.evaluate_all("rows => rows.map(row => row.offsetHeight)")
    assert len(heights) >= rows.count() >= 3
    assert max(heights) <= _TALLEST_ROW_PX
    assert rows.first.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def assert_scatter_gives_the_front(page, url, folder):
    page.goto(url)
    chart = page.locator(".js-plotly-plot", has=page.locator(".ytitle", has_text="score")).first
    expect(chart.locator(".point")).to_have_count(4)
    expect(chart).to_be_in_viewport(ratio=0.8)
    dots = chart.evaluate("it => it.data.flatMap(({x, y}) => x.map((time, at) => [time, y[at]]))")
    front = [
        (time_s, score)
        for time_s, score in sorted(dots)
        if not any(other_s < time_s and other >= score for other_s, other in dots)
    ]
    assert front == [(it.epoch_time_s, it.metric) for it in shown_front(folder.read_state())]


def test_mlflows_scatter_of_score_gives_the_reports_front(page, ui):
    assert_scatter_gives_the_front(page, ui.scatter_url, ui.lucky)


def test_sweeps_are_listed_with_the_scores_of_their_reports(page, ui):
    page.goto(ui.sweeps_url)
    expect(page.get_by_text("2 matching runs")).to_be_visible()
    for folder in (ui.lucky, ui.better):
        row = page.locator(".ag-row", has=page.get_by_role("link", name=folder.name, exact=True))
        cells = page.locator(f".ag-row[row-index='{row.get_attribute('row-index')}']")
        score = cells.locator("[col-id*=corrected_score]").inner_text().rstrip(".…")
        stated = sweeper_json("show", folder.path, cwd=folder.path)["metric"]
        assert float(score) == pytest.approx(stated, abs=1e-3)
        expect(cells.locator("[col-id*='pick.frames']")).to_have_text("8")


def test_the_sweeps_description_is_its_summary(page, ui):
    page.goto(ui.sweep_url.replace("/artifacts/report.html", ""))
    expect(page.get_by_text("sweeper train ")).to_be_visible()
    expect(page.get_by_role("cell", name="baseline: frames=32")).to_be_visible()


def test_probed_trials_hide_no_sweep_and_a_tag_finds_the_front(page, ui):
    page.goto(ui.runs_url)
    expect(page.get_by_text("16 matching runs")).to_be_visible()
    expect(page.get_by_text("Load more")).to_have_count(0)
    search = page.get_by_placeholder("metrics.rmse")
    search.fill('tags.sweeper.front = "true" and tags.sweeper.sweep = "lucky"')
    search.press("Enter")
    expect(page.get_by_text("3 matching runs")).to_be_visible()  # with the sweep's own
    page.get_by_role("gridcell", name="lucky").get_by_role("button").click()
    for name in ("pick, trial 1: frames=8", "front, trial 2: frames=3"):
        expect(page.get_by_text(name)).to_be_attached()


def test_only_the_holder_of_the_link_gets_in(page, ui):
    server, _, rest = ui.runs_url.partition("/?token=")
    token = rest.partition("#")[0]
    search = f"{server}/api/2.0/mlflow/experiments/search?max_results=9"
    assert page.request.get(search).status == 403
    assert page.request.get(f"{server}/?token={token[:-1]}").status == 403
    assert page.request.post(f"{server}/api/2.0/mlflow/experiments/delete").status == 403
    assert page.request.get(search, headers={"Authorization": f"Bearer {token}"}).ok
    page.goto(ui.runs_url)
    assert token not in page.url
    assert "sweeper/toy" in page.request.get(search).text()

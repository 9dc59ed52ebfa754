"""The example sweep in MLflow's own UI, from the links that `sweeper ui` prints."""

import json
import shutil
import signal
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.commands import EXAMPLE, REAL_MLFLOW, finish, start, sweeper_json, unused_port

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    cwd = tmp_path_factory.mktemp("ui")
    shutil.copytree(EXAMPLE, cwd / "results" / "example")
    process = start("ui", "--json", "--port", unused_port(), cwd=cwd, env=REAL_MLFLOW)
    try:
        links = json.loads("".join(iter(process.stdout.readline, "}\n")) + "}")
        yield SimpleNamespace(**links, shown=sweeper_json("show", cwd=cwd))
    finally:
        process.send_signal(signal.SIGTERM)
        finish(process, expect=130)


def test_the_link_opens_the_report_and_its_charts_work_there(page, ui):
    page.goto(ui.sweep_url)
    report = page.frame_locator("iframe")
    expect(report.locator("#answer")).to_contain_text(f"Trial {ui.shown['recommended']}:")
    expect(report.locator("#front-chart .point").first).to_be_attached()


def test_the_sweeps_description_is_its_summary(page, ui):
    page.goto(ui.sweep_url.replace("/artifacts/report.html", ""))
    expect(
        page.locator("strong", has_text=f"the data for {ui.shown['epochs']} epochs")
    ).to_be_visible()
    expect(page.get_by_text("sweeper train ")).to_be_visible()
    expect(page.get_by_role("cell", name="baseline: rgb_seq_length=32")).to_be_visible()


@pytest.mark.parametrize("tag", ["front", "pick"])
def test_a_tag_finds_its_runs_by_their_telling_names(page, ui, tag):
    numbers = ui.shown["front"] if tag == "front" else [ui.shown["recommended"]]
    page.goto(ui.runs_url)
    search = page.get_by_placeholder("metrics.rmse")
    search.fill(f'tags.sweeper.{tag} = "true"')
    search.press("Enter")
    expect(page.get_by_text(f"{len(numbers) + 1} matching runs")).to_be_visible()  # and the sweep's
    page.get_by_role("gridcell", name="example").get_by_role("button").click()
    for number in numbers:
        expect(page.get_by_text(f"trial {number}: rgb_seq_length=")).to_be_attached()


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
    assert "sweeper/action_recognition" in page.request.get(search).text()

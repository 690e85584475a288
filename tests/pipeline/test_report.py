"""The report, as headless Chromium shows it."""

import csv
import json
import os
import shutil
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from selenium import webdriver
from selenium.webdriver.common.by import By

from support import CLASSIFIER, DEMO, ENCODER, Project, in_this_process, json_lines, merged, run_recipe
from tuitbert.core.errors import Stopped
from tuitbert.core.files import read_json, write_json
from tuitbert.core.privacy import mask_personal
from tuitbert.corpus.readers import read_records
from tuitbert.inference.loading import load_classifier
from tuitbert.pipeline.report.charts import ChartRenderer, LineChart
from tuitbert.pipeline.report.curves import MAX_POINTS, line_chart
from tuitbert.pipeline.report.page import render

HOSTILE = "<script>document.title='run'</script> \"><img src=x onerror=alert(1)> {{ 7*7 }} \x1b[31m\u202e"
AS_SHOWN = HOSTILE.replace("\x1b", r"\u001b").replace("\u202e", r"\u202e")
LABELS = {"N": "<b>N</b>\x1b[0m", "NEU": '"><i>\u2066', "P": "items"}
MARKERS = "e.querySelectorAll('use').length"


def hostile_copy(source, target):
    rows = [(each.id, f"{each.text} {HOSTILE}", LABELS[each.label]) for each in read_records(source)]
    with target.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text", "label"), *rows[:40]])
    return str(target)


@pytest.fixture(scope="module")
def complete(built, tmp_path_factory):
    """The built project with every other kind of result, some of it on hostile texts and labels."""
    project = Project(shutil.copytree(built.folder, tmp_path_factory.mktemp("report") / "project"))
    one, two = (
        hostile_copy(DEMO / f"sentiment-{name}.tsv", project.folder / f"{name}.csv") for name in ("train", "dev")
    )
    options = {"epochs": 1, "seeds": 2, "search": {"lr": [0.001, 0.003]}, "transfer": True}
    lexicons = {"polarity": str(DEMO / "lexicon-polarity.tsv"), "shifters": str(DEMO / "lexicon-shifters.txt")}
    project.write(
        hostile={"kind": "dataset", "train": {"a": one, "b": one}, "dev": {"a": two, "b": two}, "test": [two]},
        searched=merged(CLASSIFIER, data="hostile", **options),
        why={"kind": "explain", "classifier": "searched", "data": "hostile", "rows": 20, "lexicons": lexicons},
        articles={"kind": "dataset", "train": [str(DEMO / "news.jsonl")]},
        news={"kind": "summarize", "data": "articles", "encoder": "encoder@step20", "epochs": 1},
        words={"kind": "vectors", "corpus": "tweets", "width": 8, "epochs": 1},
    )
    run_recipe(project, in_this_process)
    return project


@pytest.fixture(scope="module")
def browser():
    driver = shutil.which("chromedriver")
    if not driver and os.environ.get("CI") != "true":
        pytest.skip("Chromium is not installed")
    assert driver, "install chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    for argument in ("--headless=new", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1300,900"):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


class Page:
    """A report that is open in the browser."""

    def __init__(self, browser, file):
        self.browser = browser
        browser.get(file.as_uri())

    @classmethod
    def rendered(cls, browser, project):
        (file := project.folder / "page.html").write_text(render(project.store), "utf-8")
        return cls(browser, file)

    def each(self, selector, expression="e.innerText"):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.browser.execute_script(script, selector)

    def rows(self, table):
        """Return the text of each cell, leaving out the header."""
        return self.each(f"{table} tr:has(td)", "[...e.cells].map(cell => cell.innerText.trim())")


def within(ref):
    return f'[id="{ref}"]'


@pytest.fixture(scope="module")
def result(complete):
    """The result of the command, which has written report.html."""
    return complete("report", environment={"PYTHONPROFILEIMPORTTIME": "1"})


@pytest.fixture
def page(browser, complete, result):
    return Page(browser, complete.folder / "report.html")


def test_the_command_writes_one_file_without_torch(complete, result):
    assert result.stdout == "report.html\n"
    assert "warning" not in result.stderr.replace("warnings", "")
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "jinja2" in imported
    assert not imported & {"torch", "transformers"}
    assert "why@v1" in (complete.folder / "report.html").read_text("utf-8")


def test_an_empty_store_and_a_missing_folder_are_refused(built, tmp_path):
    assert "is empty" in built("report", "--store", tmp_path, status=2).stderr
    assert "no folder" in built("report", "-o", tmp_path / "missing/page.html", status=2).stderr


def test_the_page_is_whole_and_keeps_text_as_text(complete, page):
    refs = [complete.store.current(name).ref for name in complete.store.names()]
    assert sorted(page.each("section", "e.id")) == sorted(["overview", *refs])
    assert all(page.each("[href]", "!!document.getElementById(e.getAttribute('href').slice(1))"))
    assert len(ids := page.each("[id]", "e.id")) == len(set(ids))
    assert page.each("script, link, [src], [onerror], bdi *") == []
    assert page.browser.get_log("browser") == []
    assert page.each("html", "e.scrollWidth - e.clientWidth") == [0]
    [everything] = page.each("body", "e.textContent")
    assert not set(everything) & set("\x1b\u202e\u2066")
    assert "left out" not in everything
    for table in (f"{within('searched@v1')} .errors", ".tweets"):
        assert {row[0].endswith(AS_SHOWN) for row in page.rows(table)} == {True}
    assert {r"<b>N</b>\u001b[0m", r'"><i>\u2066', "items"} <= set(page.each(".label"))


def test_the_lineage_has_a_line_for_each_input_and_its_names_fit(complete, page):
    boxes = dict(page.each(".lineage a", "[e.getAttribute('href'), e.querySelector('rect').getBBox()]"))
    lines = page.each(".lineage path", "[0, e.getTotalLength()].map(at => e.getPointAtLength(at)).map(p => [p.x, p.y])")
    lines = [tuple((round(x), round(y)) for x, y in ends) for ends in lines]
    entries = {(round(box["x"]), round(box["y"] + box["height"] / 2)): name for name, box in boxes.items()}

    def reached(point):
        return {entries[point]} if point in entries else set().union(*(reached(b) for a, b in lines if a == point))

    def users(name):
        box = boxes[name]
        return reached((round(box["x"] + box["width"]), round(box["y"] + box["height"] / 2)))

    assert users("#labelled@v1") == {"#tweets@v1", "#classifier@v1"}
    assert users("#encoder@v1") == {"#classifier@v1", "#searched@v1", "#news@v1"}
    assert users("#hostile@v1") == {"#searched@v1", "#why@v1"}
    assert all(page.each(".lineage a", "e.getBBox().width == e.querySelector('rect').getBBox().width"))


def test_a_classifier_s_figures_are_those_of_its_manifest_and_model(complete, page):
    metrics, section = complete.metrics("classifier"), within("classifier@v1")
    dev = metrics["dev"]["all"]
    baselines = [f"{metrics['baselines'][name]['dev']['all']['macro_f1']:.1f}" for name in ("tfidf", "majority")]
    own = "{:.1f} {:.1f} to {:.1f}".format(dev["macro_f1"], *dev["intervals"]["macro_f1"])
    assert page.rows(f"{section} .scores") == [["dev", "all", "75", own, *baselines]]
    matrix = [[label, *map(str, row.values())] for label, row in dev["confusion"].items()]
    assert [row[:4] for row in page.rows(f"{section} .confusion")] == matrix

    records = list(read_records(DEMO / "sentiment-dev.tsv"))
    scored = zip(records, load_classifier(complete.path("classifier")).scores([r.text for r in records]), strict=True)
    wrong = [(max(scores.values()), each.text) for each, scores in scored if scores[each.label] < max(scores.values())]
    assert [row[0] for row in page.rows(f"{section} .errors")] == [
        mask_personal(text) for _, text in sorted(wrong)[::-1][:12]
    ]

    search = complete.metrics("searched")["search"]
    assert [row[-1] for row in page.rows(".search")[1:]] == [f"{each['dev_score']:.2f}" for each in search["trials"]]
    assert {"Seeds", "Transfer between variants"} <= set(page.each(f"{within('searched@v1')} h3"))
    assert "Expected best dev score" in page.each("figcaption")


def test_each_estimate_is_drawn_beside_its_row_and_at_its_value(complete, page):
    table, box = f"{within('searched@v1')} .scores", "e.getBoundingClientRect()"
    rows, dots = page.each(f"{table} tr:has(td)", box), page.each(f"{table} .estimate use", box)
    values = [float(cell.split()[0]) for row in page.rows(table) for cell in row[3:]]
    ticks = page.each(f"{table} .plot text", f"[+e.textContent, {box}.x + {box}.width / 2]")
    (low, left), (high, right) = ticks[0], ticks[-1]
    assert len(dots) == len(values) > len(rows) > 1
    for index, (dot, value) in enumerate(zip(dots, values, strict=True)):
        row = rows[index * len(rows) // len(dots)]
        assert row["top"] < dot["y"] + dot["height"] / 2 < row["bottom"]
        drawn = low + (high - low) * (dot["x"] + dot["width"] / 2 - left) / (right - left)
        assert drawn == pytest.approx(value, abs=0.05 + (high - low) / 200)


def test_words_are_shaded_by_the_chosen_method_and_summaries_are_marked(complete, page):
    words = json_lines((complete.path("why") / "texts.jsonl").read_text("utf-8"))[0]["words"]
    for method in ("attention", "class_attention", "gradient"):
        page.browser.find_element(By.CSS_SELECTOR, f'.switch [value="{method}"]').click()
        shades = page.each(
            ".tweets tr:nth-child(2) .heat", "e.checkVisibility() && getComputedStyle(e).backgroundColor"
        )
        opacities = [float(shade.rstrip(")").split(",")[3]) for shade in shades if shade]
        largest = max(word[method] for word in words)
        assert opacities == pytest.approx([0.85 * word[method] / largest for word in words], abs=0.02)

    heads = read_json(complete.path("why") / "heads.json")
    lost = [heads["intact"]["macro_f1"] - head["off"]["macro_f1"] for head in heads["heads"].values()]
    cells = page.each(".heads td")[: len(lost)]
    assert [float(cell.replace("−", "-")) for cell in cells] == pytest.approx(lost, abs=0.051)

    chosen = json_lines((complete.path("news") / "predictions/dev.all.jsonl").read_text("utf-8"))
    marked = page.each(".document", "[...e.querySelectorAll('mark')].map(mark => mark.textContent)")
    assert marked == [each["sentences"] for each in chosen[:4]]
    documents = {each["text"] for each in json_lines((DEMO / "news.jsonl").read_text("utf-8"))}
    assert set(page.each(".document", "e.textContent")) <= documents


def test_a_pretraining_in_progress_shows_its_curves_so_far(browser, project):
    log = (project.path("encoder") / "log.jsonl").read_text().splitlines()

    def halfway(job, *_):
        work = Path(job["context"]["work"])
        skipped = json.dumps({"step": 8, "masked_loss": None, "heldout_memory_usage": 5, "skipped": True})
        (work / "log.jsonl").write_text("\n".join([*log[:7], skipped, log[8][:30]]))
        write_json(work / "progress.json", {"step": 8, "first_step": 0, "steps": 99, "seconds_left": 90})
        raise Stopped

    with pytest.raises(Stopped):
        run_recipe(project.write(longer=merged(ENCODER, steps=99)), halfway)
    page, section = Page.rendered(browser, project), '[id^="longer@"]'
    assert "at step 8 of 99, with about 1m 30s left" in page.each(f"{section} .notice")[0]
    assert page.each(f"{section} [aria-label='Tokens per second'] .series-0", MARKERS) == [7]
    assert page.each(f"{section} [aria-label^='Memory'] title", "e.textContent") == ["5"]
    assert page.each(".lineage .unfinished text", "e.textContent") == ["longer", "pretrain, unfinished"]


def test_an_interrupted_fine_tuning_shows_its_finished_epochs(browser, project):
    with pytest.raises(Stopped):
        run_recipe(project.write(again=merged(CLASSIFIER, batch_size=300)), partial(in_this_process, signalled=True))
    page, section = Page.rendered(browser, project), '[id^="again@"]'
    assert "at step 1 of 10" in page.each(f"{section} .notice")[0]
    assert page.each(f"{section} .series-0", MARKERS) == [1, 1]


def edit_metrics(project, name, edit):
    manifest = read_json(file := project.path(name) / "manifest.json")
    edit(manifest["metrics"])
    write_json(file, manifest)


def test_newer_and_damaged_artifacts(browser, project, page):
    before = page.rows("#overview .scores")[0]
    edit_metrics(project, "tweets", lambda metrics: metrics.update(some_new_reason=1234))
    (project.path("vocab") / "manifest.json").write_text("{")
    page = Page.rendered(browser, project)
    assert page.rows("#overview .scores")[0][:4] == before[:4]
    assert page.rows(".errors")
    assert page.rows(within("tweets@v1"))[0][:2] == ["dropped: some new reason", "1,234"]
    assert page.each("#overview .notice")[0].startswith("vocab@v1 is left out")

    (project.path("classifier") / "predictions/dev.probabilities.npy").unlink()
    page = Page.rendered(browser, project)
    assert any(notice.startswith("classifier@v1 is damaged") for notice in page.each("#overview .notice"))
    assert "probabilities are missing" in page.each(f"{within('classifier@v1')} .notice")[0]

    shutil.rmtree(project.path("labelled"))
    page = Page.rendered(browser, project)
    assert "labelled@v1, is not in this store" in page.each(f"{within('classifier@v1')} .notice")[0]
    assert page.rows(".confusion")


@settings(max_examples=8)
@given(st.lists(st.integers(-99_999, 99_999), min_size=1, max_size=30), st.integers(-9, 6))
@example([0], 0)
@example([99_998, 99_999], -9)
@example([99_998, 99_999], 6)
def test_an_axis_holds_its_values_under_a_few_distinct_labels(digits, power):
    chart = LineChart("", "", {"": [(step, each * 10.0**power) for step, each in enumerate(digits)]})
    svg = ElementTree.fromstring(ChartRenderer().lines(chart))
    ticks = [group for group in svg.iter("g") if group.get("class", "").startswith("ytick")]
    assert 2 <= len({tick.findtext(".//text") for tick in ticks}) == len(ticks) <= 7
    bottom, *_, top = (float(tick.find(".//path").get("d").split()[2]) for tick in ticks)
    heights = [float(marker.get("y")) for marker in svg.findall(".//g[@class='series-0']//use")]
    assert len(heights) == len(digits) and top - 0.01 <= min(heights) <= max(heights) <= bottom + 0.01


def test_a_chart_has_the_same_bytes_every_time_and_its_text_stays_text():
    chart = LineChart(HOSTILE[:-6], "$x^2$ <b>", {"train": [(1, 2.0), (2, 3.0)]})
    markup = ChartRenderer().lines(chart)
    assert markup == ChartRenderer().lines(chart)
    svg = ElementTree.fromstring(markup)
    assert svg.get("aria-label") == chart.title
    assert chart.x_label in [text.text for text in svg.iter("text")]


def test_a_long_log_is_averaged():
    [points] = line_chart("", "step", {"": [(step, 2 * step) for step in range(100_000)]}).series.values()
    assert 0.9 * MAX_POINTS < len(points) <= MAX_POINTS
    assert all(loss == 2 * step for step, loss in points)

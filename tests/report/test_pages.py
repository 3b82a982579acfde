"""Every kind of report, in a real browser."""

import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import pyfijimorph as pfm
from pyfijimorph.core.overlays import to_jpeg
from pyfijimorph.core.storage import get_cache_directory
from pyfijimorph.report.page import SampleView, Section, render_page
from pyfijimorph.store.run_record import RunRecord
from tests.helpers import needs_pytorch, read_pixels

# One xdist group, so that each job runs only once.
pytestmark = [pytest.mark.xdist_group("reports"), pytest.mark.slow]

KINDS_WITH_IMAGES = ["train", "predict", "score", "ihc", "fluorescence", "slide", "macro"]
KINDS_WITHOUT_IMAGES = ["evaluate", "compare", "pearson", "reproduce"]
COUNT_OUTLINE_PIXELS = """() => new Promise(resolve => requestAnimationFrame(() => {
    const overlay = document.querySelectorAll("#viewport canvas")[1];
    const {data} = overlay.getContext("2d").getImageData(0, 0, overlay.width, overlay.height);
    resolve(data.filter((value, index) => index % 4 == 3 && value == 255).length);
}))"""


def wait_for_viewer(page):
    """Wait until the viewer has loaded a sample, and return the sample's name."""
    page.wait_for_selector('#viewer[open][aria-busy="false"]')
    return page.inner_text("#viewer-name")


def list_visible_samples(page):
    return page.locator(".samples tbody tr:visible td:first-child").all_inner_texts()


@pytest.mark.parametrize(
    "kind",
    [*KINDS_WITH_IMAGES, *KINDS_WITHOUT_IMAGES, pytest.param("train-nuclei", marks=needs_pytorch)],
)
def test_report_fits_desktop_and_phone_and_opens_images(get_result, page, kind):
    report = get_result(kind).report
    has_images = kind not in KINDS_WITHOUT_IMAGES
    console_messages = []
    page.on("console", lambda message: console_messages.append(message.text))
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(report.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        links = page.locator('table a[href^="#sample-"], a.card')
        assert (links.count() > 0) == has_images
        if has_images:
            links.first.click()
            assert wait_for_viewer(page)
            assert page.evaluate("viewport.image.naturalWidth") > 100
            assert page.locator("#viewport").bounding_box()["width"] > 0.7 * width
            assert page.evaluate(COUNT_OUTLINE_PIXELS) > 100
    assert not console_messages


@pytest.mark.parametrize("kind", ["train", "ihc", "slide"])
def test_standalone_report_has_charts_and_explains_missing_images(get_result, page, kind, tmp_path):
    report = shutil.copy(get_result(kind).report, tmp_path / "report.html")
    assert not re.findall(r'src="(?!data:)', report.read_text("utf-8"))
    page.goto(report.as_uri())
    assert page.locator(".chart svg").count() == 1
    page.evaluate(
        "Promise.all([...document.querySelectorAll('.chart img')].map(image => image.decode()))"
    )
    page.locator('table a[href^="#sample-"]').first.click()
    wait_for_viewer(page)
    assert "not beside this page" in page.inner_text("#viewer-details")
    assert page.evaluate("Boolean(viewport.image)") == (kind != "slide")


def test_viewer_shows_clicked_object_after_zoom_and_pan(get_result, page):
    result = get_result("ihc")
    pixel_size = 0.25
    nucleus = result.particles.iloc[5]
    page.goto(result.report.as_uri())
    page.locator("a.card", has_text=nucleus["image"]).click()
    assert wait_for_viewer(page) == nucleus["image"]
    labels = read_pixels(result.folder / "labels" / nucleus["image"].replace(".png", ".tif"))
    assert np.array_equal(page.evaluate("[...viewport.objects.labels]"), labels.ravel())

    box = page.locator("#viewport").bounding_box()

    def get_screen_position():
        left, top, zoom = page.evaluate("[viewport.left, viewport.top, viewport.zoom]")
        x, y = nucleus[["X", "Y"]] / pixel_size
        return box["x"] + (x - left) * zoom, box["y"] + (y - top) * zoom

    initial_zoom = page.evaluate("viewport.zoom")
    page.mouse.move(*get_screen_position())
    page.mouse.wheel(0, -300)
    page.wait_for_function(f"() => viewport.zoom > {1.9 * initial_zoom}")
    page.mouse.down()
    page.mouse.move(500, 400, steps=3)
    page.mouse.up()
    assert get_screen_position() == pytest.approx((500, 400), abs=4)
    page.mouse.click(500, 400)
    details = page.inner_text("#viewer-details")
    assert f"Object {nucleus['object']}\n" in details
    assert f"{nucleus['DAB OD']:.4g}" in details

    length, unit = page.inner_text("#scale-bar").split()
    bar_width = page.locator("#scale-bar").bounding_box()["width"] / page.evaluate("viewport.zoom")
    assert bar_width * pixel_size == pytest.approx(float(length), rel=0.01)
    assert unit == "µm"
    page.uncheck("#viewer-outlines")
    assert page.evaluate(COUNT_OUTLINE_PIXELS) == 0


def test_confusion_cell_group_and_marker_link_to_samples(get_result, page):
    result = get_result("train")
    true_positives = result.predictions.query(
        "classifier == 'NaiveBayes' and validation == 'grouped' "
        "and `class` == 'malignant' and predicted == 'malignant'"
    )
    page.goto(result.report.as_uri())
    page.locator("section", has_text="Right and wrong").locator("a").first.click()
    assert list_visible_samples(page) == list(true_positives["image"])
    assert page.locator("a.card:visible").count() == len(true_positives)
    assert "called malignant" in page.locator("a.card:visible").first.text_content()
    page.get_by_role("link", name="patient2").first.click()
    assert list_visible_samples(page) == ["benign/02.png", "benign/08.png"]
    assert page.locator(".chart svg a[href] use").count() == 0  # <use> elements load slowly.
    marker = page.locator(".chart svg a[href]").first
    marker.dispatch_event("click")
    assert wait_for_viewer(page) == marker.locator("title").text_content()


def test_table_sorts_numerically_and_is_searchable_by_keyboard(get_result, page):
    result = get_result("train")
    page.goto(result.report.as_uri())
    page.locator(".samples th button", has_text="Total Area").press("Enter")
    expected_order = list(result.features.sort_values("Total Area")["image"])
    assert list_visible_samples(page) == expected_order
    assert page.locator("a.card > span").all_text_contents() == expected_order

    page.locator(".samples input").press_sequentially("MALIG 03")
    matches = list_visible_samples(page)
    assert "malignant/03.png" in matches
    assert len(matches) < 7
    link = page.locator(".samples tbody a:visible").first
    link.press("Enter")
    assert wait_for_viewer(page) == matches[0]
    page.keyboard.press("Escape")
    assert link.evaluate("link => link.matches(':focus-visible')")
    assert link.evaluate("link => getComputedStyle(link).outlineWidth") == "3px"


def test_slide_map_cell_opens_its_field(get_result, page):
    result = get_result("slide")
    page.goto(result.report.as_uri())
    chart_text = page.locator(".chart svg").text_content()
    assert "objects per mm² of tissue" in chart_text
    assert "px" not in chart_text.split()
    page.locator(".chart svg a[href]").last.click()
    assert wait_for_viewer(page) == f"a.tif, field {len(result.fields)}"
    max_label = page.evaluate("viewport.objects.labels.reduce((a, b) => Math.max(a, b))")
    assert max_label == result.fields["objects"].iloc[-1]


def test_viewer_shows_selected_channel(get_result, page):
    page.goto(get_result("fluorescence").report.as_uri())
    page.click("a.card")
    wait_for_viewer(page)
    page.select_option("#viewer-channel", label="Channel 2")
    page.wait_for_function("() => viewport.image.src.endsWith('cells.2.jpg')")


def test_navigation_and_last_card_work_with_many_cards(page, tmp_path):
    jpeg = to_jpeg(Image.new("RGB", (60, 90), "pink"))
    cards = [SampleView(f"image {index}", jpeg) for index in range(500)]
    sections = [Section("Samples", cards=cards), Section("Methods", "Text.")]
    files = render_page("Many", "", sections, RunRecord.from_inputs("run"))
    report = tmp_path / "report.html"
    report.write_text(files["report.html"], "utf-8")
    page.goto(report.as_uri())
    page.click("nav >> text=Methods")
    for _ in range(6):  # Deferred layout of the cards would shift the page within these frames.
        page.evaluate("new Promise(requestAnimationFrame)")
    assert 0 <= page.locator("#s2").bounding_box()["y"] < page.viewport_size["height"]
    page.locator("a.card").last.click()
    assert wait_for_viewer(page) == "image 499"


def test_report_escapes_user_text(page, tmp_path):
    markup = '</script><img src=x onerror="throw 1">'
    table = pd.DataFrame(
        {
            "image": [f"{markup}{index}" for index in range(12)],
            markup: np.arange(12) / 7,
            "class": ["benign", markup] * 6,
            "group": [f"{markup}{index // 2}" for index in range(12)],
        }
    )
    result = pfm.evaluate(table, tmp_path, classifiers="NaiveBayes", folds=2)
    page.goto(result.report.as_uri())
    page.locator(".samples a[data-filter]").first.click()
    assert list_visible_samples(page) == [f"{markup}0", f"{markup}1"]
    assert page.locator("img[src=x]").count() == 0


def test_charts_are_saved_with_their_data(get_result):
    result = get_result("train")
    directory = result.folder / "figures"
    expected_names = {f"{name}.{suffix}" for name in result.figures() for suffix in ("svg", "csv")}
    assert {path.name for path in directory.iterdir()} == expected_names
    assert ElementTree.parse(directory / "distributions.svg").getroot().tag.endswith("svg")
    curves = pd.read_csv(directory / "roc.csv")
    curve = curves.query("classifier == 'NaiveBayes' and validation == 'grouped'")
    auc = result.metrics.query("headline and validation == 'grouped'")["auc"].iloc[0]
    assert np.trapezoid(curve["sensitivity"], curve["1 - specificity"]) == pytest.approx(auc)


def test_methods_section_lists_steps_validation_and_versions(get_result):
    result = get_result("train")
    html = result.report.read_text("utf-8")
    assert "clahe (block_size 127," in html
    assert "3 folds that kept each group whole" in html
    assert f"scikit-image {result.record['versions']['scikit-image']}" in html


def test_predict_report_flags_training_images_and_omits_cache_path(study, tmp_path):
    images = study / "images"
    pfm.train(images, tmp_path / "a", recipe="nuclei", folds=2, settings={"learn.permutations": 0})
    result = pfm.predict(tmp_path / "a", images / "benign" / "00.png", tmp_path / "b")
    html = result.report.read_text("utf-8")
    assert "These trained the classifier" in html
    assert str(get_cache_directory("unpacked")) not in html

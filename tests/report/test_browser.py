"""The pages, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import varilens as vl
from tests import tiny
from tests.support import clusters, unavailable


@pytest.fixture(scope="module")
def browser():
    path = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if not path:
        unavailable("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
    yield page
    page.close()
    assert not faults


def visit(page, folder, target=""):
    page.goto((folder / "report.html").as_uri() + target)
    return page.locator("#detail h3")


def test_search_by_keyboard_open_an_axis_and_go_back(page, folders):
    heading = visit(page, folders["table"])
    page.keyboard.press("/")
    page.keyboard.type("the")
    page.keyboard.press("Enter")
    expect(heading).to_have_text("␣the")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    axis = vl.load(folders["table"]).cross_loadings("the")[0][0]
    expect(heading).to_contain_text(f"Axis {axis}:")
    expect(page.locator("#detail .note")).to_contain_text("Stability")
    assert page.url.endswith(f"#axis={axis}")
    page.go_back()
    expect(heading).to_have_text("␣the")


def test_link_sort_and_filter(page, folders):
    expect(visit(page, folders["table"], "#axis=7")).to_contain_text("Axis 7:")
    page.get_by_role("button", name="Main for").click()
    counts = list(map(int, page.locator("#rows td:nth-child(4)").all_inner_texts()))
    assert counts == sorted(vl.load(folders["table"]).primary_counts, reverse=True)
    page.fill("#search", "no such thing")
    expect(page.locator("#count")).to_have_text("0 of 24 axes")


def test_hostile_tokens_stay_text_in_pages_and_plots(page, tmp_path):
    vl.study_table(clusters(5, 2, 0.1), vocabulary=tiny.HOSTILE).save(tmp_path / "out")
    heading = visit(page, tmp_path / "out")
    page.fill("#search", "</script>")
    page.locator("#matches a").click()
    expect(heading).to_have_text("</script>")
    assert {"</script>", "$x^$"} <= set(page.locator("svg text").all_text_contents())
    assert page.locator("img").count() == 0


def test_contexts_profiles_and_heads(page, folders):
    visit(page, folders["layer"])
    expect(page.locator("#detail mark")).to_have_count(20)
    heading = visit(page, folders["concept"])
    link = page.locator(".scroll a").nth(1)
    link.click()
    expect(heading).to_contain_text(link.inner_text())
    heading = visit(page, folders["rebase"])
    page.fill("#search", "head 2.1")
    page.keyboard.press("Enter")
    expect(heading).to_have_text("head 2.1")


@pytest.mark.parametrize("name", ["rotate", "table", "rebase", "layer", "concept", "steer"])
def test_a_narrow_dark_screen(page, folders, name):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    visit(page, folders[name])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 22, 28)")


def test_in_a_notebook(page, folders):
    page.set_content(vl.load(folders["table"])._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#rows a").nth(3).click()
    expect(frame.locator("#detail h3")).to_contain_text("Axis 3:")

import shutil

from playwright.sync_api import expect, sync_playwright
from support import need, write_task

MARKUP = "<script>document.title = 1</script> & more"
LESS_EFFORT = "effort = 0.05", "effort = 0.02"


def test_the_page_works_offline_in_chromium_after_being_moved(tmp_path, ferry):
    browser_path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    need(browser_path, "Chromium")
    described = ("[source]", f'description = "{MARKUP}"\n[source]')
    task = write_task(
        tmp_path, described, ("toys:Point", "toys:DrawnPoint"), ("action_rotation = 120", ""), LESS_EFFORT
    )
    ferry("run", task, "--out", tmp_path / "run")
    folder = (tmp_path / "run").rename(tmp_path / "moved #1")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_context(offline=True).new_page()
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto((folder / "report.html").as_uri())

        order = page.eval_on_selector_all("body > *", "parts => parts.map(part => part.id)")
        assert order == ["verdict", "results", "conduct", "curves", "videos", "correspondence"]
        expect(page.locator("h1")).to_have_text("point: transferred")
        expect(page.locator("#verdict")).to_contain_text(MARKUP)
        expect(page.locator("#results tr > th:first-child")).to_have_text(["Policy", "source", "direct", "translated"])
        assert page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth > 0)") == [True] * 3
        page.eval_on_selector_all("video", "all => Promise.all(all.map(video => video.play()))")
        page.wait_for_function("[...document.querySelectorAll('video')].every(video => video.currentTime > 0.2)")
        assert page.eval_on_selector_all("video", "all => all.map(video => video.videoWidth)") == [1500] * 3
        assert all(url.startswith(("file:", "data:")) for url in requested)

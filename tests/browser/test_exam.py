from homework_support import COURSE

from facefuse_lib.course.exam.making import make_exam


def test_exam_renders_mathematics_offline_within_the_page(page, tmp_path):
    make_exam(COURSE, [2, 4, 6], 1, tmp_path)
    page.emulate_media(media="print")
    for path in tmp_path.glob("*.html"):
        page.goto(path.as_uri())
        page.evaluate("MathJax.startup.promise")
        assert page.locator(".math svg").count() >= page.locator(".math").count() > 0
        assert page.locator("[data-mjx-error]").count() == 0
        assert "\\" not in page.inner_text("body")
        assert page.evaluate("document.body.scrollWidth <= document.body.clientWidth")

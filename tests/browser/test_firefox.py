"""A smoke test in a stock Firefox, driven by Marionette."""

from marionette_driver import By, Keys, Wait
from page_checks import ALL_DRAWN


def test_firefox_draws_chapter_and_deck_with_working_sliders(firefox, site):
    def wait_until(condition):
        script = f"return !!({condition})"
        Wait(firefox, timeout=120).until(lambda _: firefox.execute_script(script, sandbox=None))

    def move_slider(figure):
        wait_until(f"document.querySelector('{figure} [data-drawn] .trace')")
        stage = firefox.find_element(By.CSS_SELECTOR, f"{figure} .facefuse-stage")
        before = stage.get_property("textContent")
        firefox.find_element(By.CSS_SELECTOR, f"{figure} input").send_keys(Keys.END)
        wait_until(f"document.querySelector('{figure} [data-drawn]').dataset.drawn > 1")
        assert stage.get_property("textContent") != before

    firefox.navigate((site / "notebooks/01_scores_and_errors.html").as_uri())
    wait_until(f"{ALL_DRAWN} && document.querySelector('mjx-container svg')")
    move_slider(".facefuse:has(input)")

    firefox.navigate((site / "slides/lecture-1.html").as_uri())
    wait_until("document.body.dataset.ready")
    navigation_script = (
        "Reveal.slide(Reveal.getSlides().findIndex(slide => slide.querySelector('input')))"
    )
    firefox.execute_script(navigation_script, sandbox=None)
    move_slider("section.present")
    wait_until(
        "document.querySelector('.present .facefuse-stage').getBoundingClientRect().width > 900"
    )

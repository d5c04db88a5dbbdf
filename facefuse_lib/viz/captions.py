"""A figure's number, label and caption. The text cites the number, and a slide embeds the label."""

from html import escape

from IPython.display import HTML, display

LABEL_KEY = "facefuse_figure_label"  # In the metadata of a caption's output.


def caption(number: str, label: str, text: str) -> None:
    """Display a caption beneath the figure that this cell has just drawn.

    Args:
        number: The chapter and the position in it, such as "8.3". A string literal.
        label: A name that is unique in the book, such as "raw-distances". A string literal.
        text: What the figure shows, as plain text.
    """
    attributes = f'class="facefuse-figure-caption" id="figure-{escape(label)}"'
    content = f"<b>Figure {escape(number)}.</b> {escape(' '.join(text.split()))}"
    display(HTML(f"<div {attributes}>{content}</div>"), metadata={LABEL_KEY: label})

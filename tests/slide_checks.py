"""The layout rules of a slide, as a script that runs in a deck whose figures are all drawn."""

from page_checks import HAS_MARKS

FIND_LAYOUT_ERRORS = f"""() => [...document.querySelectorAll('.slides section')].flatMap((slide, n) => {{
  const errors = new Set(), body = slide.querySelector('.body');
  const frame = slide.getBoundingClientRect(), footer = slide.querySelector('footer').getBoundingClientRect();
  const walker = document.createTreeWalker(slide, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {{
    const element = node.parentElement, text = node.data.replaceAll('\\u200b', '').trim();
    if (!text || element.closest('aside, option, mjx-container, tspan[dy][style*="70%"]')) continue;
    const range = new Range();
    range.selectNode(node);
    const box = range.getBoundingClientRect(), size = parseFloat(getComputedStyle(element).fontSize);
    if (!box.width) continue;
    if (size < 18) errors.add(`text of ${{size}} px`);
    const bounds = element.closest('.main-svg')?.getBoundingClientRect() ?? frame;
    const bottom = body.contains(element) ? Math.min(bounds.bottom, footer.top) : frame.bottom;
    const overshoot = Math.max(bounds.left - box.left, box.right - bounds.right, bounds.top - box.top - 4, box.bottom - bottom - 4);
    if (overshoot > 3) errors.add(`"${{text.slice(0, 30)}}" is cut off`);
    if (/\\*\\*|\\{{\\{{|\\\\[([]|\\bnan\\b/.test(text) && !element.closest('code')) errors.add('raw source');
  }}
  if (slide.querySelector('mjx-merror, [data-mjx-error]')) errors.add('invalid TeX');
  for (const plot of slide.querySelectorAll('.js-plotly-plot')) {{
    if (!({HAS_MARKS})(plot)) errors.add('a blank plot');
    if (plot._fullLayout._size.h < 100 || plot._fullLayout._size.w < 150) errors.add('a tiny plot');
  }}
  return [...errors].map(error => `${{n + 1}} ${{slide.firstChild.textContent}}: ${{error}}`);
}})"""

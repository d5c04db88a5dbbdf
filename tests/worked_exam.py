"""An independent solution of every exam question, from the paper's HTML and SVG alone."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
from scipy import interpolate, optimize
from worked_homework import parse_numbers, solve_question

MM_PER_POINT = 25.4 / 72


class PrintedPlot:
    """A plot as a student reads it: by interpolating between the labelled grid lines."""

    def __init__(self, data_uri):
        self.svg = base64.b64decode(data_uri.partition(",")[2]).decode()
        parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
        axes = ElementTree.fromstring(self.svg, parser).find(".//*[@id='axes_1']")
        self.ticks = {"x": {}, "y": {}}
        for group in axes.iter():
            labels = [x.text for x in group.iter(ElementTree.Comment)]
            if (match := re.match("([xy])tick", group.get("id", ""))) and labels:
                position = self.read_vertices(group)[0, "xy".index(match[1])]
                self.ticks[match[1]][float(labels[0])] = position
        lines = [x for x in axes if x.get("id", "").startswith("line2d")]
        self.curves = {
            "B" if "dasharray" in x.find("{*}path").get("style") else "A": self.read_vertices(x)
            for x in lines
        }

    @staticmethod
    def read_vertices(group):
        return parse_numbers(group.find(".//{*}path").get("d")).reshape(-1, 2)

    def locate(self, axis, value):
        """Return the position of `value` on the page, in points."""
        ticks = self.ticks[axis]
        return interpolate.interp1d(list(ticks), list(ticks.values()), fill_value="extrapolate")(
            value
        )

    def read(self, name, x):
        """Return the value of a curve at `x`."""
        height = np.interp(self.locate("x", x), *self.curves[name].T)
        return float(
            np.interp(-height, [-y for y in self.ticks["y"].values()], list(self.ticks["y"]))
        )


def solve_det_operating_point(text, plot):
    return min(plot.read(name, parse_numbers(text)[0]) for name in "AB")


def solve_det_equal_error_rate(text, plot):
    name = re.search("matcher ([AB])", text)[1]
    return optimize.brentq(lambda fmr: plot.read(name, fmr) - fmr, 1.5, 35)


def solve_cmc_rank_range(text, plot):
    probe_count, *_, rank = parse_numbers(text)
    name = max("AB", key=lambda name: plot.read(name, 1))
    return probe_count * (plot.read(name, rank) - plot.read(name, 1)) / 100


def solve_cmc_shortlist(text, plot):
    miss_percent, milliseconds = parse_numbers(text)
    ranks = (k for k in range(1, 16) for name in "AB" if 100 - plot.read(name, k) <= miss_percent)
    return next(ranks) * milliseconds


PLOT_SOLVERS = {
    "An operating point on a DET plot": solve_det_operating_point,
    "The EER on a DET plot": solve_det_equal_error_rate,
    "Counting probes on a CMC plot": solve_cmc_rank_range,
    "A shortlist from a CMC plot": solve_cmc_shortlist,
}


def solve_section(section):
    """Solve one `<section>` of a paper."""
    heading = section.h2.div.text
    lines = [x.text for x in section.select("p:not(.field), li")]
    if section.img:
        solver = PLOT_SOLVERS[heading.partition(". ")[2]]
        return solver("\n".join(lines), PrintedPlot(section.img["src"]))
    rows = ["|" + "|".join(x.text for x in row.select("th, td")) for row in section.select("tr")]
    return solve_question("\n".join([heading, "Chapter", *lines, *rows[:1], *rows]), [])

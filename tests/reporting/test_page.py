import itertools
import sys
from html.parser import HTMLParser

import pytest
from matplotlib.figure import Figure

import reduce_cli
from reduce_cli.errors import InputError, UsageError
from reduce_cli.reporting.axes import FIGURE_SIZE_INCHES, configure_log_axis
from reduce_cli.reporting.page import render_page
from tests.reporting.reports import RELEASED_DIRECTORY, load_released_report

MARKUP_NAMES = ["<script>a</script>", r"$\frac{$", "</svg><img src=x>", "温度 &amp;", "{{ 1 + 1 }}"]


class ParsedPage(HTMLParser):
    """The text of a page by its enclosing tag, and all attributes."""

    def __init__(self, html):
        super().__init__()
        self.texts, self.attributes = {}, []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.texts.setdefault(tag, [])
        self.attributes += attributes

    def handle_data(self, data):
        if data.strip():
            self.texts[self.lasttag].append(data)


def test_names_stay_text_and_no_resource_is_loaded():
    report = load_released_report("linear.rdz")
    report = report.replace(
        target="<i>y",
        settings=report.settings.replace(target="<i>y"),
        xi_i=dict.fromkeys([*MARKUP_NAMES, "bell\x07"], 0.5),
        loss_by_class={"<b>": 0.01, "$no$": -0.01},
        notes=("<link href=x>",),
    )
    page = ParsedPage(render_page(report))
    assert page.texts["h2"][:5] == [
        "Learning curve",
        "Size against loss",
        "Sensitivity by column",
        "Bytes and distinct values by column",
        "Loss by class",
    ]
    displayed_names = {*MARKUP_NAMES, r"bell\x07"}
    assert displayed_names <= set(page.texts["bdi"])
    assert displayed_names | {"<b>", "$no$", f"n_min = {report.n_min:,}"} <= set(page.texts["text"])
    assert "predicts <i>y" in page.texts["h1"][0]
    assert not {"script", "img", "link", "b"} & set(page.texts)
    assert all(value.startswith(("#", "data:")) for key, value in page.attributes if key.endswith("href"))
    ids = [value for key, value in page.attributes if key == "id"]
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize(
    ("artifact_name", "titles"),
    [
        ("paper.rdz", {"Learning curve", "Sensitivity by column"}),
        ("stratpca.rdz", {"Scree plot", "Loadings"}),
    ],
)
def test_other_methods_get_their_charts(artifact_name, titles):
    assert titles <= set(ParsedPage(render_page(load_released_report(artifact_name))).texts["h2"])


def test_command_and_function_render_the_same_page(reduce):
    path = RELEASED_DIRECTORY / "monday.rdz.json"
    html = reduce("report", path).stdout.decode()
    assert ParsedPage(html).texts["h2"] == ["Bytes and distinct values by column", "Columns", "Provenance"]
    assert html == reduce_cli.report(path)
    assert "is not a report" in reduce.fails("report", RELEASED_DIRECTORY / "monday.rdz", status=3)


def test_corrupt_untyped_section_is_refused():
    with pytest.raises(InputError, match="corrupt"):
        render_page(load_released_report("merged.parquet").replace(stratpca={"k": 2}))


@pytest.mark.parametrize("module_name", ["matplotlib", "jinja2"])
def test_missing_extra_names_the_install_command(module_name, monkeypatch):
    monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(UsageError, match=r"pip install '\.\[plot\]'"):
        render_page(load_released_report("linear.rdz"))


@pytest.mark.parametrize(("low", "high"), [(4e4, 1.45e5), (1e6, 8e6), (1e6, 1.5e8), (1.8e6, 2.2e6), (30, 90)])
def test_log_axis_labels_do_not_overlap(low, high):
    figure = Figure(FIGURE_SIZE_INCHES, layout="constrained")
    axes = figure.add_subplot(ylabel="Loss")
    axes.plot([low, high], [0, 1000])
    configure_log_axis(axes, "Bytes")
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    assert len(boxes) >= 2 and all(left.x1 + 4 < right.x0 for left, right in itertools.pairwise(boxes))

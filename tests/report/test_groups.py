import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.files_support import sites, write
from transfer_cvx import GroupTransferPoissonRegressor, GroupTransferRegressor, report
from transfer_cvx.cli.main import main
from transfer_cvx.linear.groups.summary import GroupSummary
from transfer_cvx.report.group_page import group_levels


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(table, roles):
        line = f"fit {write(table, 'all.csv')} --domain site --every-domain --report page.html"
        assert main(f"{line} --features area slope city {roles}".split()) == 0
        return (tmp_path / "page.html").read_text("utf-8")

    return run


def drawn_words(text):
    (svg,) = re.findall(r'base64,([^"]*)"', text)
    return [
        part.text for part in ElementTree.fromstring(base64.b64decode(svg)).findall(".//{*}text")
    ]


@pytest.mark.parametrize(
    ("roles", "axis", "heading"),
    [
        ("--y cost", "mean of cost", "coefficient"),
        ("--y cost --log-y", "geometric mean of cost", "ratio"),
        ("--y passed --trials sat", "probability of passed", "odds ratio"),
        ("--y visits --exposure years", "rate of visits", "rate ratio"),
    ],
)
def test_names_stay_text_in_the_tables_and_the_plot(page, roles, axis, heading):
    table = sites(10, 20)
    text = page(table.assign(site=table.site.map("<script>${}$&".format)), roles)
    assert "<script" not in text
    assert {axis, "<script>$3$&"} <= set(drawn_words(text))
    for words in ("<td>&lt;script&gt;$3$&amp;</td>", f"common {heading}", "site (10): 200 rows"):
        assert words in text


def test_a_thousand_groups_are_ranked_and_their_table_is_folded(page):
    text = page(sites(1000, 4), "--y cost --log-y")
    assert len(drawn_words(text)) < 30
    assert text.split("<summary>All 1,000 groups")[1].split("</details>")[0].count("<tr>") == 1001
    assert len(text) < 1e6


def test_one_group_has_no_plot(page):
    text = page(sites(1, 40), "--y sold")
    assert "There is one group" in text
    assert "<img" not in text


def test_a_level_leaves_out_the_groups_mix_of_features():
    rng, site = np.random.default_rng(0), np.arange(6000) % 200
    X, truth = rng.normal(size=(6000, 1)) + rng.normal(size=200)[site, None], rng.normal(size=200)
    model = GroupTransferRegressor().fit(X, truth[site] + 3 * X[:, 0] + rng.normal(size=6000), site)
    _, low, high = group_levels(GroupSummary.of(model.result_, 0.8))[:200].T - 3 * X.mean()
    assert np.mean((low < truth) & (truth < high)) == pytest.approx(0.8, abs=0.1)  # 3.5 errors


def test_python_writes_the_page_but_takes_no_held_out_rows(tmp_path):
    table, path = sites(5, 30), tmp_path / "page.html"
    X = table[["slope", "site"]]
    model = GroupTransferPoissonRegressor().fit(X, table.visits, "site")
    report.write_report(model, path)
    assert "Levels of 5 groups" in drawn_words(path.read_text("utf-8"))
    with pytest.raises(ValueError, match="leave out X and y"):
        report.write_report(model, path, X, table.visits)

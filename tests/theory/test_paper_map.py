import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_function_and_test_that_the_map_names_exists():
    page = (ROOT / "docs" / "paper.md").read_text(encoding="utf-8")
    references = re.findall(r"`([\w/]+\.py)::(\w+)`", page)
    assert len(references) > 50

    def exists(file, name):
        paths = [ROOT / top / file for top in ("transfer_cvx", "tests")]
        pattern = rf"(def|class) {name}" + ("" if name.startswith("test_") else r"\b")
        return any(p.exists() and re.search(pattern, p.read_text(encoding="utf-8")) for p in paths)

    assert [reference for reference in references if not exists(*reference)] == []

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = [
    path
    for layer in ("mscgl", "cluster", "search", "trainers", "models", "graphs")
    for path in (ROOT / layer).rglob("*.py")
]


def test_no_class_name_is_defined_twice():
    trees = (ast.parse(path.read_text()) for path in SOURCE)
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert names["Member"] == 1
    assert [name for name, count in names.items() if count > 1] == []


def test_each_folder_says_its_one_job():
    jobs = {
        path.parent.name: ast.get_docstring(ast.parse(path.read_text())).splitlines()[0]
        for path in SOURCE
        if path.name == "__init__.py"
    }
    assert "stacking" in jobs
    assert {name: job for name, job in jobs.items() if " and " in job} == {}

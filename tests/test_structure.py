"""Rules of the source that no linter holds: imports, names of classes, and constants."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import basisfit

SOURCE = Path(basisfit.__file__).parent
TEXTS = {
    ".".join(("basisfit", *path.relative_to(SOURCE).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): path.read_text(encoding="utf-8")
    for path in SOURCE.rglob("*.py")
}
TREES = {module: ast.parse(text) for module, text in TEXTS.items()}


def own_modules(node):
    """The modules of ours that an import statement names."""
    if isinstance(node, ast.Import):
        return {alias.name for alias in node.names} & set(TREES)
    if isinstance(node, ast.ImportFrom) and node.module in TREES:
        names = (f"{node.module}.{alias.name}" for alias in node.names)
        return {name if name in TREES else node.module for name in names}
    return set()


def test_no_import_of_our_own_is_late():
    late = [
        f"{module}:{node.lineno}"
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        # The package's own list of public names is for type checkers; they load on first use.
        if own_modules(node) - {"basisfit"} and node not in tree.body and module != "basisfit"
    ]
    assert not late, " ".join(late)


def test_no_import_is_circular():
    imports = {module: set().union(*map(own_modules, tree.body)) for module, tree in TREES.items()}
    assert set(TopologicalSorter(imports).static_order()) == set(TREES)


def test_no_two_classes_share_a_name():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    counts = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    shared = [name for name, count in counts.items() if count > 1]
    assert not shared, " ".join(shared)


def is_tuning_constant(node):
    if not isinstance(node, ast.Assign | ast.AnnAssign) or node.value is None:
        return False
    is_upper = re.match(r"\(?_?[A-Z][A-Z0-9_]*\b", ast.unparse(node))
    leaves = [leaf.value for leaf in ast.walk(node.value) if isinstance(leaf, ast.Constant)]
    is_count = ast.unparse(node.value).startswith(("range(", "Decimal(0", "Decimal(1"))
    return is_upper and leaves and not is_count and all(type(v) in (int, float) for v in leaves)


def test_every_tuning_constant_has_a_comment():
    bare = []
    for module, tree in TREES.items():
        lines = TEXTS[module].splitlines()
        for node in filter(is_tuning_constant, tree.body):
            above, own = lines[node.lineno - 2], lines[node.end_lineno - 1]
            if not above.startswith("#") and "  # " not in own:
                bare.append(f"{module}:{own.split()[0]}")
    assert not bare, " ".join(bare)

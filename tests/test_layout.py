"""The rules of docs/architecture.md for the Python package."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import l1query

ROOT = Path(l1query.__file__).parent.parent
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("l1query/**/*.py")
}


def package_of(module):
    return module if SOURCES[module].name == "__init__.py" else module.rpartition(".")[0]


def nodes(module, kind):
    return [node for node in ast.walk(ast.parse(SOURCES[module].read_text("utf-8"))) if isinstance(node, kind)]


def imports(module):
    """Each module of ours that it imports, even lazily or for types, and the name that it takes from there."""
    for node in nodes(module, ast.ImportFrom):
        if node.level:
            source = resolve_name("." * node.level + (node.module or ""), package_of(module))
            for name in (alias.name for alias in node.names):
                if f"{source}.{name}" in SOURCES:
                    yield f"{source}.{name}", ""
                elif source in SOURCES and name != "_core":
                    yield source, name


def test_there_is_no_import_cycle():
    graph = {module: {source for source, _ in imports(module)} for module in SOURCES}
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("l1query._queries") < order.index("l1query._index") < order.index("l1query.cli")


def test_no_private_name_crosses_packages():
    for module in SOURCES:
        for source, name in imports(module):
            assert not name.startswith("_"), f"{module} takes {name} from {source}"
            inside = package_of(source) in ("l1query", source, package_of(module))
            assert inside, f"{module} reaches into {package_of(source)} for {source}"
        if package_of(module) != "l1query":
            taken = {node.attr for node in nodes(module, ast.Attribute) if getattr(node.value, "id", "") != "self"}
            assert not taken & {"_executor", "_request", "_around"}, module

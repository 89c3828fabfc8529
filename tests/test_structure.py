"""Rules on how the package's files depend on each other, beyond import-linter's layers."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import oarlock

PACKAGE = Path(oarlock.__file__).parent
TREES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_bytes())
    )
    for path in PACKAGE.rglob("*.py")
}


def imports_of(tree):
    """Wherever they stand: in a function, or only for type checkers."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                member = f"{node.module}.{alias.name}"
                yield member if member in TREES else node.module


def test_no_files_import_each_other_however_indirectly():
    graph = {module: set(imports_of(tree)) & TREES.keys() for module, tree in TREES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(TREES) > 300


def test_no_package_reads_the_private_fields_of_another():
    def package(module):
        return module.split(".")[1:2]

    def private_names(tree, own):
        """Those that it defines or assigns, or else those that it reads."""
        for node in ast.walk(tree):
            if own and isinstance(node, ast.FunctionDef):
                yield node.name
            elif own and isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                yield node.id
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) == own:
                yield node.attr

    owners = {}
    for module, tree in TREES.items():
        for name in private_names(tree, own=True):
            owners.setdefault(name, []).append(package(module))
    strays = {
        (module, name)
        for module, tree in TREES.items()
        for name in private_names(tree, own=False)
        if name.startswith("_") and not name.endswith("__")
        if name in owners and package(module) not in owners[name]
        if name not in ("_replace", "_fields", "_asdict")  # A named tuple's are public.
    }
    assert strays == set()


# Drop-in replacements must use the names of Paddle's and Paddle Lite's classes.
BORROWED_NAMES = {
    "compat.absent": {"Layer"},
    "compat.lite.config": {"PrecisionType"},
    "compat.lite.predictor": {"Tensor"},
    "compat.paddle.config": {"PrecisionType"},
    "compat.paddle.inference": {"Predictor", "Tensor"},
    "compat.paddle.program": {"Block", "Program", "Variable"},
    "compat.paddle.static": {"Scope"},
    "compat.paddle.tensor": {"Tensor"},
}


def test_no_two_classes_share_a_name():
    homes = {}
    for module, tree in TREES.items():
        borrowed = BORROWED_NAMES.get(module.removeprefix("oarlock."), ())
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef) and node.name not in borrowed:
                homes.setdefault(node.name, []).append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}

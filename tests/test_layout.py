"""The package's layers, and what it promises type checkers."""

import ast
from pathlib import Path

import fastspeech as fs

SOURCE = Path(__file__).parent.parent / "src/fastspeech"
LAYERS = ["errors", "progress", "_native", "io", "models", "features", "tasks", "loading", "plot", "experiments", "cli"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("fastspeech"):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_each_layer_imports_only_those_below_it():
    upward = [
        (path.name, name)
        for at, layer in enumerate(LAYERS)
        for path in [*SOURCE.glob(f"{layer}.py"), *SOURCE.glob(f"{layer}/**/*.py")]
        for name in imports(path)
        if name.split(".")[1] in LAYERS[at + 1 :]
    ]
    assert upward == []


def test_the_stub_lists_each_public_name_at_its_home():
    assert set(imports(SOURCE / "__init__.pyi")) == {f"{getattr(fs, name).__module__}.{name}" for name in fs.__all__}


def test_every_extension_ships_a_stub():
    from importlib.resources import files

    package = files("fastspeech")
    assert package.joinpath("py.typed").is_file()
    for binding in SOURCE.glob("_native/*.pyx"):
        assert package.joinpath("_native").joinpath(f"{binding.stem}.pyi").is_file()

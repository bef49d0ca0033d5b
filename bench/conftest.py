import pkgutil
from importlib import import_module

from bench import cells


def pytest_addoption(parser):
    parser.addoption("--suites", default="headline")
    parser.addoption("--areas", default="")
    parser.addoption("--all-targets", action="store_true")


def pytest_generate_tests(metafunc):
    if "cell" in metafunc.fixturenames:
        suites, areas = (metafunc.config.getoption(name).split() for name in ("suites", "areas"))
        modules = areas or [module.name for module in pkgutil.iter_modules(cells.__path__)]
        listed = {name: getattr(import_module(f"bench.cells.{name}"), "CELLS", []) for name in modules}
        chosen = [(area, cell) for area in listed for cell in listed[area] if cell.suite in suites]
        metafunc.parametrize(("area", "cell"), chosen, ids=[cell.name for _, cell in chosen])

"""Which code another process can import. What is installed travels by name, and anything else by value."""

import contextlib
import functools
import importlib.metadata
import itertools
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import cloudpickle

_ALWAYS_THERE = frozenset({"nnstat", "numpy", "pandas", "patsy", "scipy", "statsmodels", *sys.stdlib_module_names})
_REGISTRY_LOCK = threading.RLock()  # cloudpickle has one registry for the process
_distributions = functools.cache(importlib.metadata.packages_distributions)


def is_installed(module: str) -> bool:
    """Whether a module belongs to Python or to an installed distribution."""
    package = module.partition(".")[0]
    return package in _ALWAYS_THERE or package in _distributions()


@contextlib.contextmanager
def by_value() -> Iterator[None]:
    """A context in which cloudpickle stores the code of every Python module that is not installed."""
    with _REGISTRY_LOCK, contextlib.ExitStack() as stack:
        registered = cloudpickle.list_registry_pickle_by_value()
        for name, module in list(sys.modules.items()):
            if name not in registered and not is_installed(name) and _is_source(name, module):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _is_source(name: str, module: Any) -> bool:
    return type(module) is ModuleType and module.__name__ == name and str(vars(module).get("__file__")).endswith(".py")


def submodules(code: str, constants: Mapping[str, Any]) -> list[ModuleType]:
    """What an expression must import: after `import a.b` it can say a.b.f(x), but `import a` is not enough."""
    names: list[str] = []
    for dotted in re.findall(r"\w+(?:\.\w+)+", code):
        root, *parts = dotted.split(".")
        module = constants.get(root)
        if isinstance(module, ModuleType) and is_installed(module.__name__):
            names += itertools.accumulate([module.__name__, *parts], "{}.{}".format)
    return [sys.modules[name] for name in names if name in sys.modules]

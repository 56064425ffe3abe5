"""Python runs this at start-up, because `wattshed run` puts its folder first on PYTHONPATH.

It waits for the job to import torch.distributed.pipelining, and only then loads anything. Every
Python process under the job comes through here, whatever its version, so it stays small and plain.
"""

import importlib
import importlib.util
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
PIPELINING = "torch.distributed.pipelining"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _load_package() -> None:
    """Loads the package around this file, which need not be installed in the job's Python."""
    location = os.path.join(os.path.dirname(HERE), "__init__.py")
    spec: Any = importlib.util.spec_from_file_location("wattshed", location)
    sys.modules["wattshed"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["wattshed"])


def _hook(pipelining: "Any") -> None:
    try:
        if "wattshed" not in sys.modules:
            _load_package()
        hooks = importlib.import_module("wattshed._pipelining")
        hooks.install(pipelining, sys.modules["torch.distributed"])
    except Exception as error:
        if os.environ.get("RANK", "0") == "0":
            print(f"wattshed: this PyTorch cannot be hooked: {error!r}", file=sys.stderr)


class _Watcher:
    """An import finder that lets the others find the module, and hooks it once it has run."""

    _asking = False

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != PIPELINING or self._asking:
            return None
        self._asking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._asking = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_hook(module: "Any") -> None:
            execute(module)
            if module.__name__ == PIPELINING:
                _hook(module)

        spec.loader.exec_module = execute_and_hook
        return spec


def _run_hidden_sitecustomize() -> None:
    """Imports the sitecustomize that Python would have found without this one."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
    this = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


sys.meta_path.insert(0, _Watcher())
_run_hidden_sitecustomize()

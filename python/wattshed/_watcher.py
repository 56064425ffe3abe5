"""Hooks each framework as soon as it has been imported, and loads nothing before that.

Every Python process under a job comes through here, whatever its version, so this file stays small
and plain. It runs before the package around it is loaded, and can import nothing from it.
The package that the job imports may be of another version. So this file's name, `say`, `watch`,
`Watcher` and the modules in HOOKS must keep their names.
"""

import importlib
import importlib.util
import os
import sys
from contextlib import suppress

# A framework's module, and the module here whose `install` takes it.
HOOKS = {
    "torch": "wattshed._torch",
    "torch.distributed.checkpoint.state_dict_saver": "wattshed._phases",
    "safetensors.torch": "wattshed._phases",
    "torch.distributed.pipelining": "wattshed._pipelining",
    "megatron.core.pipeline_parallel.schedules": "wattshed._megatron",
    "accelerate.data_loader": "wattshed._loaders",
    "transformers.trainer": "wattshed._trainer",
    "trl.trainer.grpo_trainer": "wattshed._trl",
    "deepspeed.runtime.pipe.engine": "wattshed._deepspeed",
    "lightning.pytorch": "wattshed._lightning",
    "pytorch_lightning": "wattshed._lightning",
    "ray._private.utils": "wattshed._ray",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def say(text: str) -> None:
    """A job may have closed its standard error, which is no reason for it to fail."""
    with suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(f"wattshed: {text}\n")


def _load_package() -> None:
    """Loads the package around this file, which need not be installed in the job's Python."""
    location = os.path.join(os.path.dirname(__file__), "__init__.py")
    spec: Any = importlib.util.spec_from_file_location("wattshed", location)
    sys.modules["wattshed"] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules["wattshed"])
    except Exception:  # as in a Python that is too old
        del sys.modules["wattshed"]
        raise


class Watcher:
    """An import finder that lets the others find a module, and hooks it once it has run."""

    def __init__(self) -> None:
        self._unhooked = dict(HOOKS)
        self._searching = False

    def hook(self, name: str) -> None:
        hooks = self._unhooked.pop(name, None)
        if hooks is None:
            return
        try:
            if "wattshed" not in sys.modules:
                _load_package()
            importlib.import_module(hooks).install(sys.modules[name])
        except Exception as error:
            if os.environ.get("RANK", "0") == "0":
                say(f"this {name} cannot be hooked: {error!r}")

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in self._unhooked or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_hook(module: "Any") -> None:
            execute(module)
            self.hook(module.__name__)

        spec.loader.exec_module = execute_and_hook
        return spec


def watch() -> None:
    """Hooks the frameworks that are imported, now or later. A second call does nothing."""
    if any(isinstance(finder, Watcher) for finder in sys.meta_path):
        return
    watcher = Watcher()
    sys.meta_path.insert(0, watcher)
    for name in HOOKS:
        if name in sys.modules:
            watcher.hook(name)

"""Keeps a trainer under `wattshed try` from overwriting or removing real checkpoints."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any


def _trial_folder() -> str | None:
    return os.environ.get("WATTSHED_TRIAL") or None


def _is_within(path: Any, folder: str) -> bool:
    return bool(path) and "://" not in str(path) and Path(path).resolve().is_relative_to(folder)


def confine_trainer(transformers: Any) -> None:
    """The options are changed in place, since a script may read them to save its model."""
    folder, create = _trial_folder(), transformers.Trainer.__init__
    if folder is None:
        return

    @functools.wraps(create)
    def confine_and_create(trainer: Any, *args: Any, **kwargs: Any) -> None:
        options = args[1] if len(args) > 1 else kwargs.get("args")
        if options is not None:
            options.push_to_hub = False
            if not _is_within(options.output_dir, folder):
                options.output_dir = folder
        create(trainer, *args, **kwargs)

    transformers.Trainer.__init__ = confine_and_create


def confine_lightning(lightning: Any) -> None:
    """Every callback saves and removes through these, also by paths that a resumed one restores."""
    folder = _trial_folder()
    if folder is None:
        return
    strategy, saver = lightning.strategies.Strategy, lightning.callbacks.ModelCheckpoint
    save, remove = lightning.Trainer.save_checkpoint, strategy.remove_checkpoint
    link = saver._link_checkpoint

    def confined(path: Any) -> Any:
        return path if _is_within(path, folder) else os.path.join(folder, Path(path).name)

    @functools.wraps(save)
    def save_in_trial(trainer: Any, filepath: Any, *args: Any, **kwargs: Any) -> None:
        save(trainer, confined(filepath), *args, **kwargs)

    @functools.wraps(remove)
    def remove_in_trial(self: Any, filepath: Any) -> None:
        remove(self, confined(filepath))

    @functools.wraps(link)
    def link_in_trial(trainer: Any, filepath: Any, linkpath: Any) -> None:
        link(trainer, confined(filepath), confined(linkpath))

    lightning.Trainer.save_checkpoint, strategy.remove_checkpoint = save_in_trial, remove_in_trial
    saver._link_checkpoint = staticmethod(link_in_trial)

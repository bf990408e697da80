"""What this process may use of its machine: cores, memory, and JAX."""

from __future__ import annotations

import functools
import os
import sys

import loky
import psutil

from mncbn.ir.errors import MncbnError

#: The file that holds a control group's memory limit, by the controllers of its hierarchy.
_MEMORY_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}

_forked_after_jax = False


def cores() -> int:
    """Count the cores that this process may use, within its affinity and a container's quota."""
    return int(loky.cpu_count())


@functools.cache
def memory(root: str | os.PathLike[str] = "") -> int:
    """Return the bytes of the machine's memory, or the least limit of a control group above us."""
    limits = [psutil.virtual_memory().total]
    for line in _text(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if name := _MEMORY_FILES.get(controllers):
            folders = group.rstrip("/").split("/")
            for depth in range(1, len(folders) + 1):
                file = "/".join([f"{root}/sys/fs/cgroup", controllers, *folders[:depth], name])
                if (text := _text(file).strip()).isdigit():
                    limits.append(int(text))
    return int(min(limits))


def _text(path: str) -> str:
    """Read a file, if it can be read. A first answer waits for this, and pathlib is slow."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return os.fsdecode(file.read())
    except OSError:
        return ""


def jax_is_usable() -> bool:
    """Say whether JAX can run. In a child that was forked after it started, it would hang."""
    return not _forked_after_jax


def require_jax(what: str) -> None:
    """Refuse `what` where JAX would hang."""
    if _forked_after_jax:
        raise MncbnError(
            f"{what} needs JAX, which cannot run in a process that was forked after JAX started. "
            "Start workers with multiprocessing.get_context('spawn'), or fork before JAX runs."
        )


def _note_fork() -> None:
    global _forked_after_jax
    bridge = sys.modules.get("jax._src.xla_bridge")
    # `backends_are_initialized` takes a lock, which a thread of the parent may have held.
    _forked_after_jax = bool(bridge and bridge._backends)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)

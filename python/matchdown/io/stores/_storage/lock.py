"""Ownership of a destination. A run writes, publishes and deletes only through its `RunLock`.

The owner's token is in `plan.json`. A second run with `resume` or `overwrite` replaces it, possibly while the
first is suspended between a check and a write. So each change takes three steps:

    1. read the generation of the key, or assume that it is missing;
    2. check the token;
    3. write on the condition that the generation is unchanged.

A run that has lost the lock therefore cannot change a key that its successor has written since. S3
cannot check that condition exactly, so there a successor also avoids the paths of a run that may be alive.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import batched
from typing import Any, Self
from uuid import uuid4

from ....errors import LockLostError, StorageError
from .store_path import MISSING, Generation, Json, StorePath

PLAN_KEY = "plan.json"
KEYS_PER_CHECK = 1024


@dataclass(frozen=True)
class RunLock:
    work_directory: StorePath
    run_id: str  # the same for a run and its resumptions
    temporary_paths: tuple[StorePath, ...] = ()  # at which no other run publishes
    token: str = field(default_factory=lambda: uuid4().hex)

    @classmethod
    def acquire(
        cls,
        work_directory: StorePath,
        plan: Json,
        generation: Generation,
        temporary_paths: Iterable[StorePath] = (),
    ) -> Self:
        """Store `plan`, unless another run has changed `plan.json` since it had `generation`."""
        lock = cls(work_directory, plan["run_id"], (work_directory, *temporary_paths))
        if not work_directory.write_if_equal([(PLAN_KEY, plan | {"owner": lock.token}, generation)])[0]:
            # A retried request fails its condition if the first attempt was applied.
            lock.check_ownership()
        return lock

    def check_ownership(self) -> None:
        self._check_plan(self.work_directory.read_json(PLAN_KEY))

    def renew(self, **changes: Any) -> None:
        """Check ownership by a conditional write of the token, with `changes` to the plan."""
        self.work_directory.update_json(PLAN_KEY, lambda plan: self._check_plan(plan) | changes)

    def release(self) -> None:
        plan, generation = self.work_directory.read_versioned_json(PLAN_KEY)
        self._check_plan(plan)
        self.work_directory.write_if_equal([(PLAN_KEY, None, generation)])

    def write_files(
        self, directory: StorePath, files: Mapping[str, bytes | Json], *, durable: bool = True
    ) -> None:
        """Write files that the plan assigns to this run. An interrupted attempt may have written some."""
        generations = dict.fromkeys(files, MISSING)
        while generations:
            self.check_ownership()
            writes = [(key, files[key], generation) for key, generation in generations.items()]
            written = dict(zip(generations, directory.write_if_equal(writes, durable=durable), strict=True))
            self._roll_back_if_superseded(directory, written)
            conflicts = [key for key, generation in written.items() if generation is None]
            generations = dict(zip(conflicts, directory.read_generations(conflicts), strict=True))

    def update_json(
        self, directory: StorePath, key: str, update: Callable[[Json | None], Json | None]
    ) -> None:
        """Replace metadata that readers see, unless `update` returns None."""

        def update_as_owner(old: Json | None) -> Json | None:
            new = update(old)
            if new is not None:
                self.renew()
            return new

        directory.update_json(key, update_as_owner)

    def delete_files(self, directory: StorePath, keys: Iterable[str]) -> None:
        """Delete keys, which must come from the allowlist of `_run.deletion`."""
        for batch in batched(keys, KEYS_PER_CHECK, strict=False):
            generations = directory.read_generations(batch)
            self.renew()
            deletions = [(key, None, generation) for key, generation in zip(batch, generations, strict=True)]
            if not all(directory.write_if_equal(deletions, durable=False)):
                self.check_ownership()
                if any(generation != MISSING for generation in directory.read_generations(batch)):
                    raise StorageError(
                        f"cannot delete from {directory}: another process is writing there", path=directory
                    )

    def _check_plan(self, plan: Json | None) -> Json:
        if plan is None or plan.get("owner") != self.token:
            destination = self.work_directory.parents[0]
            raise LockLostError(f"another run has taken over {destination}", path=destination)
        return plan

    def _roll_back_if_superseded(self, directory: StorePath, written: dict[str, Generation | None]) -> None:
        """Delete the files just written if another run owns the store: it may leave those chunks empty."""
        removable = [
            (key, None, generation)
            for key, generation in written.items()
            if generation and self._is_distinguishable(directory / key)
        ]
        if removable:
            plan = self.work_directory.read_json(PLAN_KEY)
            if plan is None or plan.get("run_id") != self.run_id:
                directory.write_if_equal(removable)
            self._check_plan(plan)

    def _is_distinguishable(self, file: StorePath) -> bool:
        """Return whether deleting this run's version of `file` cannot delete a successor's."""
        return file.has_unique_generations or any(path.contains(file) for path in self.temporary_paths)

"""The lease on a run, and the progress of the job that holds it.

There is no lock, so a dead job cannot block its own resumption. The newest job takes the lease, and an older one
stops when it sees that. Until then, both only add content-addressed entries, which cannot conflict.
"""

import os
import secrets
import socket
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

import psutil

from dpngram.errors import JobError, get_storage_error_types
from dpngram.storage.context import RunContext
from dpngram.storage.paths import AnyPath, resolve_path
from dpngram.storage.run_directory import open_store
from dpngram.storage.store import Store

LEASE_GROUP, PROGRESS_GROUP = "job/claim", "job/progress"
PENDING_PREFIX = "job/pending-"
HEARTBEAT_INTERVAL = 1  # seconds between status writes
HEARTBEAT_TIMEOUT = 120  # seconds without one, after which a job on another machine is considered dead


@dataclass(frozen=True)
class Status:
    state: str = "interrupted"  # or running, stopped (by `until`), finished or failed
    stage: str = "start"
    share: float = 0  # of the stage that is done
    seconds_left: float | None = None  # in the stage
    recordings: int = 0
    tiles: int = 0
    tiles_done: int = 0
    terms: int | None = None
    error: str | None = None
    host: str = ""
    pid: int = 0
    dashboard: str | None = None
    updated: float = 0  # seconds since 1970


class StatusWriter:
    """Writes a job's status to the attributes of group `name`."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name, self.last_write_time = store, name, 0.0
        self.write_status(state="running")

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self.last_write_time > HEARTBEAT_INTERVAL

    def check_ownership(self) -> None:
        """Raise `JobError` if the group now belongs to another job."""

    def write_status(self, **values: Any) -> None:
        """Write `values`. A storage error is ignored, since it is no reason to stop the job."""
        process = {"host": socket.gethostname(), "pid": os.getpid(), "updated": time.time()}
        with suppress(*get_storage_error_types()):
            self.check_ownership()
            self.store.write_attributes(self.name, values | process)
        self.last_write_time = time.monotonic()


class PendingStatus(StatusWriter):
    """The status of a job whose input may still be rejected. It changes neither the lease nor its status."""

    def __init__(self, store: Store) -> None:
        super().__init__(store, PENDING_PREFIX + secrets.token_hex(8))

    def delete(self) -> None:
        self.store.delete(self.name)


class Lease(StatusWriter):
    def __init__(self, store: Store, settings: dict[str, Any]) -> None:
        self.token = uuid.uuid4().hex
        self.previous_settings: dict[str, Any] = store.read_attributes(LEASE_GROUP).get("settings", {})
        store.write_attributes(LEASE_GROUP, {"token": self.token, "settings": settings})
        super().__init__(store, PROGRESS_GROUP)
        for name in Store(store.path).list_entries(PENDING_PREFIX):
            if _read_status(store, name).state != "running":
                store.delete(name)

    def check_ownership(self) -> None:
        if self.store.read_attributes(LEASE_GROUP).get("token", self.token) != self.token:
            raise JobError("another job has taken over this run, and will finish it")


def status(run: AnyPath | RunContext) -> Status:
    """Return the progress of the run in directory `run`. This only reads, so it works while a job runs."""
    return _get_current_status(open_store(run.path if isinstance(run, RunContext) else resolve_path(run)))


def is_busy(store: Store) -> bool:
    """Return whether any job, leased or pending, is running on `store`."""
    return _get_current_status(store).state == "running"


def _get_current_status(store: Store) -> Status:
    """Return the status of a running job (the lease holder first), else a finished one, else the latest."""
    names = [PROGRESS_GROUP, *Store(store.path).list_entries(PENDING_PREFIX)]
    statuses = [_read_status(store, name) for name in names]
    running = next((candidate for candidate in statuses if candidate.state == "running"), None)
    return running or max(statuses, key=lambda candidate: (candidate.state == "finished", candidate.updated))


def _read_status(store: Store, name: str) -> Status:
    attributes = store.read_attributes(name)
    if attributes.get("state") == "running" and not _is_alive(attributes):
        attributes |= {"state": "interrupted", "seconds_left": None, "dashboard": None}
    return Status(
        **{field.name: attributes[field.name] for field in fields(Status) if field.name in attributes}
    )


def _is_alive(attributes: dict[str, Any]) -> bool:
    if time.time() - attributes.get("updated", 0) > HEARTBEAT_TIMEOUT:
        return False
    if attributes.get("host") != socket.gethostname():
        return True
    try:
        return bool(psutil.Process(attributes["pid"]).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False

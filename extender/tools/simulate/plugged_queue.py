"""The waiting jobs under a user's `Queue`, and the cluster as that sees it."""

import copy
import math
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Protocol, cast

from extender.policy.plugins.choice import PluginError
from extender.tools.simulate import api
from extender.tools.simulate.job import Job, Status
from extender.tools.simulate.job_view import JobView
from extender.tools.simulate.placer import Placer
from extender.tools.simulate.user_code import UserCode, call
from extender.tools.simulate.waiting import shape_of


class Scene(Protocol):
    """What a queue needs of its replay."""

    now: float
    jobs: list[Job]  # by number
    placer: Placer
    is_stirred: bool  # a job has stopped, so the queue must be gone through from its head

    def view(self, job: Job) -> JobView: ...

    def attempt(self, job: Job) -> bool: ...

    def suspend(self, job: Job) -> None: ...


def new_queue(code: UserCode) -> api.Queue:
    """Raises InputError and PluginError."""
    found = code.load("subclass of kube_reprieve.Queue", _makes_a_queue)
    make = partial(copy.deepcopy, found) if isinstance(found, api.Queue) else found
    return cast(api.Queue, call(f"queue {code.name}", make))


def _makes_a_queue(found: object) -> bool:
    kind = getattr(found, "func", found)
    return isinstance(found, api.Queue) or (isinstance(kind, type) and issubclass(kind, api.Queue))


class PluggedQueue:
    """Has a user's queue order and admit the jobs. It is also the `api.Cluster` that the queue is given."""

    def __init__(self, code: UserCode, scene: Scene) -> None:
        self._queue, self._name, self._scene = new_queue(code), f"queue {code.name}", scene
        self._waiting: dict[int, JobView] = {}  # by number, in the order of the last sorting
        self._running: dict[int, JobView] = {}
        self._line: tuple[JobView, ...] | None = None  # the waiting jobs, until they change
        self._shapes: dict[int, Hashable] = {}  # by number
        self._passes = 0  # through the queue, since the clock last moved
        self._passed_at = math.nan
        self.alarm = math.inf  # when the queue asked to be gone through again

    def add(self, job: Job) -> None:
        self._running.pop(job.number, None)
        if job.arrival.can_run and job.number not in self._waiting:
            self._waiting[job.number] = self._scene.view(job)
            self._shapes[job.number] = shape_of(job.arrival)
            self._line = None

    def remove(self, job: Job) -> None:
        """Take out a job that has started."""
        self._running[job.number] = self._waiting.pop(job.number)
        self._line = None
        del self._shapes[job.number]

    def ended(self, job: Job) -> None:
        call(self._name, self._queue.ended, self._running.pop(job.number), self)

    def retry(self) -> None:
        """Offer each waiting job for admission, in order, until a job is stopped."""
        scene, failed = self._scene, set[Hashable]()
        self._count_pass()
        self.alarm = math.inf
        by_arrival = [self._waiting[number] for number in sorted(self._waiting)]
        by_order = partial(sorted, key=lambda view: self._queue.order(view, self))
        self._waiting = {view.number: view for view in call(self._name, by_order, by_arrival)}
        self._line = None
        for view in self.waiting:
            job = scene.jobs[view.number]
            if job.is_partly_bound or call(self._name, self._admits, view):
                # Nothing has come free since a job just like it did not fit.
                key = self._shapes[job.number], len(job.bound)
                if (scene.is_stirred or key not in failed) and not scene.attempt(job):
                    failed.add(key)
            if scene.is_stirred:
                return

    def _admits(self, view: JobView) -> bool:
        answer = self._queue.admit(view, self)
        if answer is None:
            raise TypeError("admit() returned None, where True or False is needed")
        return bool(answer)

    def _count_pass(self) -> None:
        self._passes = self._passes + 1 if self._passed_at == self.now else 0
        self._passed_at = self.now
        # A pass follows each stop, and no sound queue stops every job many times over in one moment.
        if self._passes > 100 + 10 * len(self._scene.jobs):
            raise PluginError(f"{self._name} keeps suspending and starting jobs while no time passes")

    @property
    def now(self) -> float:
        return self._scene.now

    @property
    def waiting(self) -> Sequence[JobView]:
        if self._line is None:
            self._line = tuple(self._waiting.values())
        return self._line

    @property
    def running(self) -> Sequence[JobView]:
        return tuple(self._running.values())

    def room_for(self, job: api.Job, without: Iterable[api.Job] = ()) -> int:
        return self._scene.placer.room_for(self._own(job), map(self._own, without))

    def fits(self, job: api.Job, without: Iterable[api.Job] = ()) -> bool:
        return self.room_for(job, without) >= job.workers

    def suspend(self, job: api.Job) -> None:
        if self._own(job).status is not Status.RUNNING:
            raise ValueError(f"{job.name} is not running, so it cannot be suspended")
        self._scene.suspend(self._own(job))

    def wake_at(self, time: float) -> None:
        if not time > self.now:
            raise ValueError(f"wake_at({time}) is not later than now, {self.now}")
        self.alarm = min(self.alarm, float(time))

    def _own(self, job: api.Job) -> Job:
        return self._scene.jobs[cast(JobView, job).number]

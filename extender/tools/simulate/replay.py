"""One replay of a trace, under one policy and one seed."""

import heapq
import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.policy.plugins.choice import PluginError
from extender.tools.simulate.csv_trace import ANYWHERE
from extender.tools.simulate.job import Job, Status, workers_of
from extender.tools.simulate.job_view import JobView
from extender.tools.simulate.measures import JobTimes, Meter, Point, State, Totals, job_times
from extender.tools.simulate.placer import Placer
from extender.tools.simulate.plugged_queue import PluggedQueue
from extender.tools.simulate.settings import Settings
from extender.tools.simulate.trace import SPACING, Arrival, Trace
from extender.tools.simulate.user_code import UserCode, number_from
from extender.tools.simulate.waiting import Waiting
from scoring.arrays import Floats

POINTS = 50  # how many times a replay is measured, for its plots
FINISH, BY_NUMBER = range(2)  # at one time, jobs finish first. Then the earlier arrival's events come first
ARRIVES = -1  # in place of an event's count of stops
# With no job left to arrive or end, a queue that asks to be woken this often is taken to ask for ever.
MAX_IDLE_ALARMS = 10_000


class Event(NamedTuple):
    """A job's arrival or end. Events are ordered as tuples."""

    time: float
    rank: int
    number: int
    stops: int  # of the job, when its finish was planned


class Replayed(NamedTuple):
    """The result of one replay."""

    state: State  # at the end; or, if pods leave, when most of the scarcest resource was in use
    fullness: Floats  # at that moment: the share of that resource in use, on each node that has it
    totals: Totals
    points: list[Point]
    times: JobTimes | None  # with --jobs
    jobs: list[Job]
    span: float  # seconds from the first arrival to the last event
    running: dict[str, float]  # by resource: the mean over that time of what running jobs request
    idle: dict[str, float]  # the same, for the bound workers of jobs that still lack others
    partly_bound: int  # such jobs, at the end
    measures: dict[str, float]  # the user's own


class Replay:
    """Creates, places, evicts and deletes a trace's pods, in the order of time."""

    def __init__(
        self, trace: Trace, scarcest: str, placer: Placer, settings: Settings, queue: UserCode | None
    ) -> None:
        self._trace, self._scarcest, self.placer, self._settings = trace, scarcest, placer, settings
        self._labelled = any(each.workers > 1 for each in trace.arrivals)
        self._run_time = settings.run_time.load() if settings.run_time else None
        self._queue = PluggedQueue(queue, self) if queue else Waiting(trace.arrivals if trace.timed else ())
        self.jobs: list[Job] = []  # by the number of their arrival
        self._views: dict[int, JobView] = {}
        self._kept: list[Job] = []
        self.is_stirred = False  # the queue is to be gone through, from its head
        self._freed: dict[str, None] = {}  # the nodes that pods have left since it last was to its end
        self._requeued: list[int] = []  # since then
        self._counts: Counter[str] = Counter()  # by field of Totals
        self._work_lost: Counter[str] = Counter()  # requests times whole seconds
        self._events: list[Event] = []  # a heap
        for number, each in enumerate(trace.arrivals):
            arrives = trace.start + SPACING * number if each.created is None else each.created
            self._events.append(Event(arrives, BY_NUMBER, number, ARRIVES))
            if each.deleted is not None:
                self._events.append(Event(each.deleted, BY_NUMBER, number, 0))
        heapq.heapify(self._events)
        self.now = self._changed = self._events[0].time  # an alarm at which nothing happens is no change
        self._meter = Meter(trace, placer, scarcest, self.now)
        for record in trace.fixed:
            if isinstance(record, Pod):
                self._keep(record)
            else:
                placer.cluster.put(record)

    def run(self, progress: Callable[[float], None]) -> Replayed:
        """Replay the whole trace, calling `progress` with the share that is done. Raises PluginError."""
        events, done, idle_alarms = self._events, 0, 0
        expected = len(events) + sum(each.duration is not None for each in self._trace.arrivals)
        step, points = math.ceil(expected / POINTS), [self._point()]
        while events or (self._alarm() < math.inf and idle_alarms < MAX_IDLE_ALARMS):
            if not events or self._alarm() < events[0].time:
                self.now, self.is_stirred = self._alarm(), True
                idle_alarms = 0 if events else idle_alarms + 1
            else:
                done += self._handle(heapq.heappop(events))
            if not self._has_more_for_this_moment():
                self._retry()
            if done >= step * len(points):
                points.append(self._point())
                progress(done / expected)
        self.now = self._changed
        points[max(len(points) - (done % step == 0), 1) :] = [self._point()]
        return self._result(points)

    def view(self, job: Job) -> JobView:
        if job.number not in self._views:
            self._views[job.number] = JobView(job, self.placer.cluster, lambda: self.now)
        return self._views[job.number]

    def attempt(self, job: Job) -> bool:
        """Have the scheduler try a job's unbound workers. Return True if the job then runs."""
        try:
            bound, victims = self.placer.attempt(job, self.now)
        except PluginError as error:
            error.add_note(f"for pod {job.arrival.incoming.pod.full_name}")
            raise
        for victim in victims:
            self._evict(victim, job.pod)
        if bound:
            self._changed = self.now
            self._meter.bind(job, len(bound), self.now)
            self._counts["placed"] += max(len(job.bound) - job.most_bound, 0)
            job.most_bound = max(len(job.bound), job.most_bound)
        if len(job.bound) == len(job.workers):
            self._start(job)
        elif self._trace.timed:
            self._queue.add(job)
        return job.status is Status.RUNNING

    def suspend(self, job: Job) -> None:
        self.placer.release(job)
        self._counts["suspensions"] += 1
        self._stop(job, Status.SUSPENDED)
        self._queue.add(job)

    def _keep(self, pod: Pod) -> None:
        incoming = Incoming(pod, False, ANYWHERE, ())
        job = Job(Arrival(incoming), [incoming], status=Status.RUNNING, bound={pod.uid: pod}, ran_as=[pod])
        job.started = pod.started
        job.since = math.inf if pod.started is None else pod.started
        self._kept.append(job)
        self.placer.keep(job)
        self._meter.bind(job, 1, self.now)
        self._meter.start(job, self.now)

    def _alarm(self) -> float:
        return self._queue.alarm if isinstance(self._queue, PluggedQueue) else math.inf

    def _has_more_for_this_moment(self) -> bool:
        """Jobs that finish together free their room together. A user's queue also sees all that arrive."""
        if not self._events or self._events[0].time > self.now:
            return False
        return self._events[0].rank == FINISH or isinstance(self._queue, PluggedQueue)

    def _handle(self, event: Event) -> bool:
        """Return False for the finish of a job that was stopped before it."""
        if event.rank == FINISH and event.stops != self.jobs[event.number].stops:
            return False
        self.now = self._changed = event.time
        if event.stops == ARRIVES:
            self._arrive(event.number)
        else:
            self._end(self.jobs[event.number])
        self._meter.note_event(self.jobs[event.number], self.now)
        return True

    def _arrive(self, number: int) -> None:
        arrival = self._trace.arrivals[number]
        job = Job(arrival, workers_of(arrival, self._labelled), number, self.now, since=self.now)
        self.jobs.append(job)
        self._counts["arrived"] += arrival.workers
        self._counts["asked"] += arrival.load(self._scarcest)
        if isinstance(self._queue, PluggedQueue):
            self._queue.add(job)
            self.is_stirred = True
        else:
            self.attempt(job)

    def _start(self, job: Job) -> None:
        job.start(self.now)
        self._meter.start(job, self.now)
        self.placer.await_checkpoint(job, self.now)
        if self._trace.timed:
            self._queue.remove(job)
        if (length := job.arrival.duration) is not None:
            if self._run_time:
                length = number_from("the run time", self._run_time, self.view(job), least=0)
            job.take(length)
            ends = self.now + max(length - job.saved, 0)
            heapq.heappush(self._events, Event(ends, FINISH, job.number, job.stops))

    def _end(self, job: Job) -> None:
        if job.status is Status.UNPLACED:  # it is deleted while it waits
            self._queue.remove(job)
            self.placer.release(job)
            self._stop(job, Status.UNPLACED)
        elif job.status is Status.RUNNING:
            self.placer.release(job)
            self._stop(job, Status.FINISHED)
            self._counts["cut short"] += len(job.workers) * (job.waited > 0 and not self._trace.jobs)
            if isinstance(self._queue, PluggedQueue):
                self._queue.ended(job)

    def _evict(self, job: Job, preemptor: Pod) -> None:
        pods = len(job.bound)
        seconds = round(self._stop(job, Status.EVICTED))
        job.evictions += 1
        job.preemptor = preemptor.full_name
        self._work_lost.update({name: pods * amount * seconds for name, amount in job.pod.requests})
        self._counts["victims"] += pods
        if self._trace.jobs:
            self._queue.add(job)
            self._requeued.append(job.number)
        elif self._trace.timed and job.number >= 0:
            self._queue.remove(job)

    def _stop(self, job: Job, status: Status) -> float:
        """Account for a job whose pods have left the cluster. Return the running time that it loses."""
        self._changed = self.now
        self._meter.stop(job, self.now)
        if self._trace.timed and job.bound:
            self._freed |= dict.fromkeys(pod.node for pod in job.bound.values())
            self.is_stirred = True
        return job.stop(status, self.now)

    def _retry(self) -> None:
        while self.is_stirred:
            self.is_stirred = False
            if isinstance(self._queue, PluggedQueue):
                self._queue.retry()
                continue
            rooms = partial(self.placer.rooms, list(self._freed))
            for number in self._queue.worth_trying(rooms, self._requeued):
                self.attempt(self.jobs[number])
                if self.is_stirred:  # its victims may be ahead of the jobs that are left
                    break
        self._freed.clear()
        self._requeued.clear()

    def _point(self) -> Point:
        counts, hours = self._counts, {name: amount / 3600 for name, amount in self._work_lost.items()}
        totals = Totals(
            arrived=counts["arrived"],
            asked=counts["asked"],
            placed=counts["placed"],
            victims=counts["victims"],
            suspensions=counts["suspensions"],
            cut_short=counts["cut short"],
            work_lost=hours,
        )
        return Point(self.now, self._meter.state(self._meter.free()), totals)

    def _result(self, points: list[Point]) -> Replayed:
        meter, free = self._meter, self._meter.reported()
        measures = {
            name: number_from(f"measure {name}", code.load(), list(map(self.view, self.jobs)))
            for name, code in self._settings.measures.items()
        }
        return Replayed(
            state=meter.state(free),
            fullness=meter.fullness(free, self._scarcest),
            totals=points[-1].totals,
            points=points,
            times=job_times(self.jobs) if self._trace.jobs else None,
            jobs=[*self._kept, *self.jobs],
            span=meter.span,
            running=meter.running.mean(meter.last, meter.span),
            idle=meter.idle.mean(meter.last, meter.span),
            partly_bound=sum(job.is_partly_bound for job in self.jobs),
            measures=measures,
        )

"""Answers about pods that are yet to be placed: a pending pod, a manifest or a scale-up."""

import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import uvloop

from extender.kube.pod import Pod
from extender.model.profile import Config, scheduler_name
from extender.policy import file
from extender.policy.owner_tally import unknown_owners
from extender.policy.protection_index import ProtectionIndex
from extender.sources.snapshot import SAMPLE
from extender.tools import state
from extender.tools.explain import dry_run, gang, scale_up_text, scaled, sidecars, text
from extender.tools.explain.manifest import Subject
from extender.tools.scheduler_config.config import offloads, profiles
from extender.tools.state import ClusterState, ObjectName
from scoring.jit import compile_kernels

Answer = tuple[Mapping[str, object], list[str]]  # as JSON, and as lines


class Setting(NamedTuple):
    """The cluster and the policy that an answer is for."""

    state: ClusterState
    loaded: file.Loaded
    config: Config | None  # of the scheduler that calls the extender, if it is known
    notes: list[str]

    def explain(self, subjects: Sequence[Subject]) -> Answer:
        """Put each answer under its workload's title. A lone answer needs none."""
        answers = [(each.title, *self._explain(each, subjects)) for each in subjects]
        if len(answers) == 1:
            return answers[0][1:]
        lines = [
            f"{len(answers)} workloads. Each is explained alone, as a new pod or gang. --name picks one."
        ]
        for title, _, own in answers:
            lines += ["", f"== {title}", *own]
        return {"workloads": [{"workload": title, **found} for title, found, _ in answers]}, lines

    def scale_up(self, target: scaled.Target, replicas: int) -> Answer:
        found = scaled.scale_up(self.state, self.loaded, target, replicas)
        found["notes"] += self.notes
        return found, self._warned(target.template.incoming.pod, scale_up_text.lines(found), found["notes"])

    def _explain(self, subject: Subject, subjects: Sequence[Subject]) -> Answer:
        cluster = self.state.cluster
        with gang.with_its_members(cluster, ProtectionIndex(cluster, self.loaded.policy), subject, subjects):
            found = dry_run.explain(cluster, self.loaded, subject.incoming, self.state.now, self.config)
        found["notes"] += subject.notes + self.notes
        return found, self._warned(subject.incoming.pod, text.explanation(found), found["notes"])

    def _warned(self, pod: Pod, lines: Iterable[str], notes: list[str]) -> list[str]:
        """If the pod's scheduler does not call the extender, say so before the lines and the notes."""
        lines, served = list(lines), list(map(scheduler_name, profiles(self.config))) if self.config else []
        if not served or pod.scheduler in served:
            return lines
        warning = (
            f"Its schedulerName is {pod.scheduler}, and the extender serves {', '.join(served)}. Unless "
            "admission changes that, no rule holds against this pod, and stock's choice is what counts."
        )
        notes.insert(0, warning)
        return [warning, "", *lines]


def _calls_filters(config: Config) -> bool:
    return any(map(offloads, config.get("extenders") or ()))


def read_setting(
    wanted: ObjectName | None,
    snapshot: Path | None,
    kubeconfig: Path | None,
    lease: str | None,
    policy: Path | None,
) -> Setting:
    given = file.load(policy) if policy else None
    config, loaded, origin = None, given or file.Loaded(), ""
    if not snapshot:
        config, loaded, origin = uvloop.run(sidecars.serving(kubeconfig, lease, given))
    compile_kernels()
    preemption = loaded.policy.preemption
    if snapshot:
        current = state.from_snapshot(snapshot, wanted)
    else:
        current = uvloop.run(state.from_cluster(kubeconfig, wanted, preemption, scoring=True))
    notes = [*current.notes, *unknown_owners(current.cluster, preemption, is_snapshot=bool(snapshot))]
    if loaded.policy.filters and config and not _calls_filters(config):
        loaded = loaded._replace(policy=loaded.policy.model_copy(update={"filters": ()}))
        notes.append("The policy's filters have no effect, since the scheduler's profile is not offload.")
    if origin:
        notes.append(origin)
    if snapshot and snapshot != SAMPLE:
        notes.append(f"Ages are as at {time.ctime(current.now)}, when the snapshot file was last changed.")
    return Setting(current, loaded, config, notes)

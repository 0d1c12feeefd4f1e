"""Gathering what the checks need, and running them. A check that lacks its input is reported as unchecked."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from extender.model.profile import Config, scheduler_name
from extender.policy import file
from extender.policy.file import Loaded
from extender.sources.api import minor_version
from extender.tools.doctor import access, kubelets, leader, owners, pod_counts, protection, server, wiring
from extender.tools.doctor.findings import CONFIG, LEADER, POLICY, SERVER, Check, Finding, sentence, some
from extender.tools.scheduler_config import config as scheduler_config
from extender.tools.scheduler_config.config import LOOPBACK, profiles
from extender.tools.sidecar import fetching, files, replicas
from extender.tools.sidecar.files import Mounted
from extender.tools.sidecar.replicas import DEFAULT_PORT, SCHEDULER, SIDECAR, AmbiguousError, Replica
from extender.tools.sidecar.session import RemoteError, Session, trying_to


class Options(NamedTuple):
    """What the command line gives, to be used in place of what the cluster would show."""

    lease: str | None = None
    url: str | None = None
    user: str | None = None
    policy: Mounted | None = None
    config: Mounted | None = None


async def examine(session: Session, given: Options) -> list[Finding]:
    """Run every check. Raises InputError if the cluster is out of reach, or several schedulers match."""
    with trying_to("reach the API server"):
        version = minor_version(await session.get("/version"))
    findings = await _Doctor(session, given).run(version)
    return sorted(findings, key=lambda each: list(Check).index(Check(each.check)))


class _Doctor:
    """One run of all the checks. It collects their findings."""

    def __init__(self, session: Session, given: Options) -> None:
        self._session, self._given = session, given
        self._findings: list[Finding] = []
        self._replicas: list[Replica] = []  # the leader first

    async def run(self, version: int) -> list[Finding]:
        findings, given = self._findings, self._given
        installation = await self._find()
        config, ours = await self._config()
        loaded, source = await self._policy()
        if installation:
            findings += [each async for each in leader.check(self._session, installation, config)]
        leading = installation.leader if installation else None
        findings += [each async for each in self._servers(leading, loaded, source)]
        user = given.user or (access.user_of(self._replicas[0]) if self._replicas else None)
        offload = scheduler_config.offloads(ours) if ours else None
        # A sidecar without a kubeconfig has the pod's account, which is the scheduler's too.
        shared = installation and not given.user and not self._replicas[0].flag(SIDECAR, "--kubeconfig")
        more = access.of_scheduler(installation.lease) if installation and shared else []
        more += await access.for_pod_groups(self._session)
        listed = await owners.list_owners(self._session, (loaded or Loaded()).policy.preemption)
        findings += listed.findings + await access.check(self._session, user, offload, more + listed.needed)

        wired = config if ours else None
        if wired and ours and loaded:
            findings += wiring.scorers(wired, ours, [scorer.name for scorer in loaded.policy.scoring])
            findings += wiring.filters(ours, [each.name for each in loaded.policy.filters])
        if wired and ours and offload:
            findings += wiring.who_scores(wired, ours, version)
        if offload and loaded and loaded.policy.preemption.mode == "shadow":
            cause = "Under offload, shadow mode passes on victims that the scheduler chose without affinity."
            fix = "Try the policy under the guard profile, or set mode: enforce."
            findings.append(POLICY.warning(cause, fix))
        await self._pods(wired, ours, loaded, listed)
        for check in (Check.CANDIDATES, Check.SCORERS, Check.RULES, Check.OTHERS):
            if not any(each.check == check for each in findings):
                findings.append(_not_run(check, wired, loaded))
        return findings

    async def _find(self) -> replicas.Installation | None:
        if self._given.url and not self._given.lease:
            message = "With --url alone, it is not known whether this server's scheduler leads."
            fix = "Run this for the server of each scheduler replica."
            self._findings.append(LEADER.unchecked(message, fix))
            return None
        try:
            found = await replicas.find(self._session, self._given.lease)
        except AmbiguousError:
            raise
        except RemoteError as error:
            result = LEADER.error
            fix = "Install the chart or the kubeadm patch. For a server that is in no such pod, give --url."
            if error.status:
                result = LEADER.unchecked
                fix = "Give --lease, which needs pods listed in its namespace only."
            self._findings.append(result(sentence(error), fix))
            return None
        self._replicas = found.replicas
        return found

    async def _file(self, check: Check, what: str, container: str, flag: str, option: str) -> Mounted | None:
        try:
            if not self._replicas:
                raise RemoteError("no pod names it")
            path = self._replicas[0].flag(container, flag) or ""
            return await files.read(self._session, self._replicas[0], container, path)
        except RemoteError as error:
            fix = f"Give a copy with {option}."
            self._findings.append(check.unchecked(f"{what} was not read: {error}.", fix))
            return None

    async def _config(self) -> tuple[Config | None, Config | None]:
        """Read and check the scheduler's config. Return the config, and the extender's entry in it."""
        findings = self._findings
        if bare := [each.full_name for each in self._replicas if not each.flag(SCHEDULER, "--config")]:
            message = f"kube-scheduler has no --config in {some(bare)}, so it calls no extender."
            fix = "Give it the file that `reprieve scheduler-config` prints."
            findings.append(CONFIG.error(message, fix))
            if self._replicas[0].full_name in bare and not self._given.config:
                return None, None
        found = self._given.config or await self._file(
            CONFIG, "The scheduler's config", SCHEDULER, "--config", "--scheduler-config"
        )
        if not found:
            return None, None
        try:
            config = scheduler_config.parse(found.data)
        except (ValueError, RecursionError) as error:
            fix = "Mend it before the scheduler next starts."
            findings.append(CONFIG.error(f"{found.source}: {error}.", fix))
            return None, None
        ours, faults = self._entry(config)
        if ours:
            faults += [*wiring.faults(config, ours), *self._against_pods(ours, found)]
        names = some(map(scheduler_name, profiles(config)))
        findings += faults or [CONFIG.ok(f"{found.source} wires {names} to the extender, and fails closed.")]
        return config, ours

    def _entry(self, config: Config) -> tuple[Config | None, list[Finding]]:
        extenders = config.get("extenders") or []
        local = f"http://{LOOPBACK}:{self._replicas[0].verbs_port if self._replicas else DEFAULT_PORT}"
        url = local if self._replicas else self._given.url or local
        entries = scheduler_config.entries_for(config, url)
        if not entries and not self._replicas:  # --url may be the near end of a tunnel, or the status port
            entries = scheduler_config.entries_for(config, local)
            if not entries and len(extenders) == 1:
                guess = f"The config's only extender, {extenders[0]['urlPrefix']}, is taken to be {url}."
                return extenders[0], [CONFIG.unchecked(guess, "See that both addresses reach one server.")]
        fix = f"Run {wiring.MERGE} with --url {url}."
        if not entries:
            others = f" It has {some(each['urlPrefix'] for each in extenders)}." if extenders else ""
            message = f"The config has no extender at {url}, so no pod is protected.{others}"
            return None, [CONFIG.error(message, fix)]
        repeated = CONFIG.error(f"The extender is listed {len(entries)} times.", fix)
        return entries[-1], [repeated] if len(entries) > 1 else []

    def _against_pods(self, ours: Config, found: Mounted) -> Iterator[Finding]:
        """Check the extender's entry against the sidecar's flags, and the config's age against the pods'."""
        if self._replicas and scheduler_config.uses_tls(ours) != self._replicas[0].has_tls:
            yield CONFIG.error(
                f"The scheduler calls {ours['urlPrefix']}, but the sidecar has "
                f"{'' if self._replicas[0].has_tls else 'no '}--tls-cert, so every call fails.",
                "Use TLS on both sides, or on neither.",
            )
        listen = self._replicas and (self._replicas[0].flag(SIDECAR, "--listen") or LOOPBACK)
        if listen and "[::1]" in ours["urlPrefix"] and not listen.startswith(("[", ":", "localhost")):
            yield CONFIG.error(
                f"The scheduler calls {ours['urlPrefix']}, but the sidecar listens on IPv4 only.",
                f"Use {LOOPBACK} in urlPrefix.",
            )
        if stale := [each.full_name for each in self._replicas if _started_before(each, found.written)]:
            yield CONFIG.warning(
                f"{found.source} was written after the scheduler started in {some(stale)}, and it reads its "
                "config only then.",
                "If the config changed, restart those pods.",
            )

    async def _policy(self) -> tuple[Loaded | None, str]:
        findings = self._findings
        if not self._given.policy and self._replicas and not self._replicas[0].flag(SIDECAR, "--policy"):
            return Loaded(), "the policy of a sidecar without --policy"
        found = self._given.policy or await self._file(POLICY, "The policy", SIDECAR, "--policy", "--policy")
        if not found:
            return None, ""
        if not found.follows_edits:
            message = "The policy is mounted with subPath, so no edit reaches the sidecar."
            findings.append(POLICY.warning(message, "Mount the ConfigMap as a folder."))
        try:
            loaded = file.parse(found.data)  # with no folder, it runs no plugin's code
        except (ValueError, RecursionError) as error:
            fix = "Mend it. A running server keeps its last good policy, but a new one does not start."
            findings.append(POLICY.error(f"{found.source}: {error}.", fix))
            return None, ""
        findings += protection.policy_warnings(loaded.policy)
        return loaded, found.source

    async def _servers(
        self, leading: Replica | None, loaded: Loaded | None, source: str
    ) -> AsyncIterator[Finding]:
        targets = []
        if url := self._given.url:
            get = partial(fetching.from_url, get_token=self._session.reader_token)
            targets.append(server.Target(url, lambda route: get(url + route), "its log"))
        for replica in () if url else self._replicas:
            target = self._target(replica, standby=leading is not None and replica is not leading)
            if isinstance(target, Finding):
                yield target
                continue
            targets.append(target)
            if replica.has_tls:
                yield SERVER.unchecked(
                    f"The verbs of {replica.full_name} take only clients with a certificate, so only its "
                    "status port was asked.",
                    "Look for TLS errors in the logs of both containers.",
                )
        if not targets:
            if not self._replicas:
                yield SERVER.unchecked("No server was found.", "Mend the leader check, or give --url.")
            yield POLICY.unchecked("No server said which policy it runs.", "Mend the server check first.")
        probes = await asyncio.gather(*map(server.probe, targets))
        for each in server.preempted_by_others((each for _, each in probes if each), self._session.now):
            yield each
        digests = {}
        for target, (finding, running) in zip(targets, probes, strict=True):
            yield finding
            for each in await server.held_back(target) if running and not target.standby else ():
                yield each
            for each in server.compare(target, running, loaded and loaded.digest, source):
                yield each
            if running:
                digests[target.name] = running.digest
        if not loaded and len(set(digests.values())) > 1:
            message = f"The replicas run different policies: {some(map(' '.join, digests.items()))}."
            yield POLICY.warning(message, "Put the same file on every control plane node.")

    def _target(self, replica: Replica, standby: bool) -> server.Target | Finding:
        where = f"-n {replica.namespace} {replica.name}"
        if not replica.is_running:
            fault = SERVER.warning if standby else SERVER.error
            return fault(f"{replica.full_name} is not running.", f"See `kubectl describe pod {where}`.")
        # The verbs' port is the one that matters, but under TLS it lets in only the scheduler.
        port = replica.port("--status-listen") if replica.has_tls else replica.verbs_port
        if port is None:
            message = f"{replica.full_name} answers only clients with a certificate."
            return SERVER.unchecked(message, "Give the sidecar --status-listen.")
        get = partial(fetching.from_pod, self._session, replica, port)
        return server.Target(replica.full_name, get, f"`kubectl logs {where} -c {SIDECAR}`", standby)

    async def _pods(
        self, wired: Config | None, ours: Config | None, loaded: Loaded | None, listed: owners.Listed
    ) -> None:
        policy = (loaded or Loaded()).policy.preemption
        try:
            counted = await pod_counts.count_pods(self._session, policy, listed)
        except RemoteError as error:
            fix = "Run this as a user who may list nodes, namespaces, pods and poddisruptionbudgets."
            for check in (Check.CANDIDATES, Check.RULES, Check.OTHERS, Check.KUBELETS):
                self._findings.append(check.unchecked(sentence(error), fix))
            return
        self._findings += kubelets.check(counted.kubelets)
        if wired and ours:
            self._findings += wiring.candidates(wired, ours, len(counted.kubelets), counted.pods)
        if loaded:
            self._findings += protection.against_cluster(counted)
            self._findings += owners.states(counted.owners, listed.kinds)
        if wired and loaded:
            names = set(map(scheduler_name, profiles(wired)))
            own = {each.full_name for each in self._replicas}
            self._findings += protection.other_schedulers(counted, names, own)


def _not_run(check: Check, wired: Config | None, loaded: Loaded | None) -> Finding:
    lacked = {}
    if check is not Check.RULES and not wired:
        lacked[CONFIG] = "a wired config"
    if check is not Check.CANDIDATES and not loaded:
        lacked[POLICY] = "the policy"
    needs, checks = " and ".join(lacked.values()), " and ".join(lacked)
    return check.unchecked(f"It needs {needs}.", f"See {checks}, above.")


def _started_before(replica: Replica, time: float | None) -> bool:
    for status in replica.pod["status"].get("containerStatuses", ()):
        if status["name"] == SCHEDULER and (started := status["state"].get("running", {}).get("startedAt")):
            return time is not None and datetime.fromisoformat(started).timestamp() < time
    return False

"""A gang's members call one after another. The test plays the scheduler, and victims take time to go."""

import pytest

from extender.cache.expected import PLAN_LASTS
from extender.kube.incoming import read_incoming
from extender.kube.kinds import kind_of, read
from extender.model import default_preemption
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.decide import preempt
from extender.preempt.decision import Outcome
from extender.preempt.gang import answer, demand, plan
from extender.preempt.request import Scope
from tests import build
from tests.build import GPU, HOST, NOW, ZONE, name_of, namespace, node, pdb, pod, spread, term, timestamp
from tests.gangs import COUNT, NAME, job, jobs, members
from tests.scene import decide

KEPT = {"name": "kept", "podSelector": {"matchLabels": {"keep": "yes"}}}
KEEP = {"labels": {"keep": "yes"}}


class Stage:
    def __init__(self, *objects, **policy):
        self.objects = {name_of(each): each for each in objects if each["kind"] == "Pod"}
        self.cluster = build.cluster(namespace("default"), *objects)
        self.elapsed = 0
        self.cluster.expected.monotonic = lambda: self.elapsed
        loaded = build.loaded(**{"protect": [KEPT], "trustedNamespaces": ["default"]} | policy)
        self.protections = ProtectionIndex(self.cluster, loaded.policy)
        self.evicted, self.nodes = set(), {}

    def put(self, *objects):
        for each in objects:
            self.cluster.put(build.record(each))

    def call(self, member, offered=None, scope=Scope(is_modelled=True)):  # noqa: B008
        """The scheduler nominates the pod and deletes its victims, which the watch then shows."""
        cluster, incoming = self.cluster, read_incoming(member)
        with cluster.expected.without_preemptions():
            found = default_preemption.candidates(cluster, incoming)
        offer, violations = default_preemption.as_offer(
            {n: c for n, c in found.items() if n in (offered or found)}
        )
        decision = preempt(cluster, self.protections, incoming, offer, NOW + self.elapsed, scope, violations)
        for change in decision.changes(incoming.pod):
            cluster.expect(change)
        for victim in decision.victims:
            cluster.put(victim._replace(due=NOW + self.elapsed + 30, disrupted=True))
        if decision.node:
            cluster.put(incoming.pod._replace(nominated_node=decision.node))
            self.nodes[incoming.pod.name] = decision.node
        self.evicted |= {victim.name for victim in decision.victims}
        return decision

    def arrive(self, gang, **options):
        """Return the outcomes."""
        self.put(*gang)
        return [self.call(member, **options).outcome for member in gang]

    def restart(self):
        self.cluster.expected = type(self.cluster.expected)(self.cluster.is_settled)


def evicted(objects, gang, **policy):
    stage = Stage(*objects, **policy)
    assert stage.arrive(gang) == [Outcome.EVICT] * len(gang)
    return stage.evicted


def named(prefix, *numbers):
    return {f"{prefix}-{i}" for i in numbers}


@pytest.fixture
def plans(monkeypatch):
    """Has an item for each plan that was made."""
    made = []
    monkeypatch.setattr(answer, "plan_for", lambda *args: made.append(args) or plan.plan_for(*args))
    return made


class TestChoice:
    def test_one_gang_gives_way_and_not_four(self, plans):
        others = [each for name in "bcde" for each in jobs(0.4, 0.4, 0.4, gang=name)]
        assert evicted([*jobs(0.5, 0.5, 0.5, 0.5, gang="a"), *others], members(4)) == named("a", 0, 1, 2, 3)
        assert len(plans) == 1

    @pytest.mark.parametrize(("count", "victims"), [(4, named("a", 0, 1, 2, 3)), (1, named("job", 0))])
    def test_a_gang_of_four_node_hours_goes_before_jobs_of_twelve_but_not_before_one(self, count, victims):
        assert evicted([*jobs(1, 1, 1, 1, gang="a"), *jobs(2.9, 3, 3, 3)], members(count)) == victims

    def test_a_cheap_job_is_spared_if_the_gang_that_has_to_go_makes_enough_room(self):
        assert evicted([*jobs(1, 1, 1, 1, gang="a"), *jobs(0.1, 3, 3, 3)], members(4)) == named(
            "a", 0, 1, 2, 3
        )

    def test_one_large_victim_goes_for_four_members_before_four_small_ones(self):
        small = [job(f"small-{i}", "b", 2, cpu=1) for i in range(4)]
        assert evicted([*jobs(1), node("b"), *small], members(4, cpu=1)) == {"job-0"}

    def test_a_leader_leaves_the_large_node_to_its_worker(self):
        cluster = [*jobs(1), node("small", cpu=1), job("dear", "small", 50, cpu=1)]
        gang = [*members(1, cpu=1, minimum=2), *members(1, first=1, minimum=2)]
        assert evicted(cluster, gang) == {"job-0", "dear"}

    def test_no_outage_is_caused_that_stock_would_avoid(self):
        """The replicas are far cheaper than the Jobs, but stock takes the youngest pods."""
        fields = {"owner": "ReplicaSet/web", "age": 10**6}
        web = [each for n in "ab" for each in (node(n), pod(f"web-{n}", n, 4, **fields))]
        victims = evicted([*web, *jobs(100, 101)], members(2))
        assert sorted(name[:3] for name in victims) == ["job", "web"]

    def test_a_pdb_is_spent_once_by_the_whole_plan(self):
        covered = jobs(1, 1, 1, prefix="db", labels={"app": "db"})
        victims = evicted([*covered, pdb("db", "db", 1), *jobs(9, 9)], members(3), trustedNamespaces=[])
        assert len(victims - named("job", 0, 1)) == 1

    @pytest.mark.parametrize("count", [1, 2])
    def test_a_member_never_evicts_its_own_gang(self, count):
        launcher = [node("a"), *members(1, minimum=count + 1, on="a", priority=0, age=1)]
        workers = members(count, first=1, minimum=count + 1)
        assert evicted([*launcher, *jobs(5, 6)], workers) == named("job", *range(count))


def zones(*hours_by_zone):
    objects = []
    for zone, hours in zip("abc", hours_by_zone, strict=False):
        for i, age in enumerate(hours):
            objects += [node(f"{zone}-{i}", zone=zone), job(f"{zone}-{i}", f"{zone}-{i}", age)]
    return objects


class TestTies:
    @pytest.mark.parametrize(
        "fields",
        [
            {"apart": [term("new")]},
            {"ports": [{"hostPort": 80}]},
            {"topologySpreadConstraints": [spread("new", HOST)]},
        ],
    )
    def test_members_that_cannot_share_a_node_get_one_each(self, fields):
        assert evicted(jobs(1, 5, 9), members(2, cpu=1, **fields)) == named("job", 0, 1)

    def test_they_are_refused_if_there_are_too_few_nodes(self):
        stage = Stage(*jobs(1, 5))
        assert stage.arrive(members(3, cpu=1, apart=[term("new")])) == [Outcome.GANG_CANNOT_START] * 3

    def test_a_spread_is_kept(self):
        gang = members(4, topologySpreadConstraints=[spread("new")])
        assert evicted(zones([1, 1, 1.5, 2], [5, 6, 7]), gang) == {"a-0", "a-1", "b-0", "b-1"}

    def test_a_spread_that_cannot_be_kept_evicts_nobody(self):
        stage = Stage(*zones([1, 1, 1, 1], [5]))
        assert set(stage.arrive(members(4, topologySpreadConstraints=[spread("new")]))) == {
            Outcome.GANG_CANNOT_START
        }

    def test_members_that_must_share_a_zone_get_the_cheapest_that_holds_them_all(self):
        gang = members(3, near=[term("new", ZONE)])
        assert evicted(zones([0.1, 0.1], [1, 9, 9], [4, 4, 4, 5]), gang) == named("c", 0, 1, 2)

    def test_a_leader_goes_where_the_workers_that_require_it_can_follow(self):
        stage = Stage(*zones([0.1], [5, 5, 5]))
        leader = members(1, minimum=3, labels={"app": "leader"})
        stage.put(*leader, *members(2, first=1, minimum=3, near=[term("leader", ZONE)]))
        assert stage.call(*leader).node.startswith("b")

    def test_each_member_goes_where_its_own_volume_is(self):
        volumes = [each for i, zone in enumerate("bb") for each in build.volume(f"v{i}", zones=[zone])]
        gang = [members(1, first=i, minimum=2, volumes=build.claim(f"v{i}"))[0] for i in range(2)]
        assert evicted([*zones([1, 1], [5, 6, 7]), *volumes], gang) == named("b", 0, 1)


class TestRefusal:
    def test_a_gang_that_a_protection_keeps_from_starting_evicts_nobody(self):
        young = {"name": "young", "podSelector": {"matchLabels": {"keep": "yes"}}, "minRuntime": "2h"}
        stage = Stage(*jobs(6, 6), *jobs(1.5, 1, 0.5, prefix="kept", **KEEP), protect=[young])
        stage.put(*(gang := members(4)))
        decision = stage.call(gang[0])
        assert (decision.outcome, decision.victims, decision.gang[1:]) == (
            Outcome.GANG_CANNOT_START,
            (),
            (4, 4, 2),
        )
        assert decision.hold[:2] == (("young",), NOW + 3600)

    def test_no_rule_is_blamed_if_the_cluster_is_too_small_anyway(self):
        stage = Stage(*jobs(6, 6), *jobs(1, prefix="kept", **KEEP))
        stage.put(*(gang := members(4)))
        assert (stage.call(gang[0]).outcome, stage.call(gang[0]).hold.rules) == (
            Outcome.GANG_CANNOT_START,
            (),
        )

    def test_a_hard_pdb_that_allows_too_few_is_named(self):
        stage = Stage(*jobs(1, 1, 1, labels={"app": "db"}), pdb("db", "db", 2))
        stage.put(*(gang := members(3)))
        decision = stage.call(gang[0])
        assert (decision.gang.placeable, decision.hold) == (
            2,
            (("disruption-budget",), None, ("default/db",)),
        )

    @pytest.mark.parametrize("minimum", [None, 2])
    def test_a_gang_that_needs_no_more_takes_what_there_is(self, minimum):
        stage = Stage(*jobs(1, 1), *jobs(1, prefix="kept", **KEEP))
        assert stage.arrive(members(3, minimum=minimum)) == [Outcome.EVICT, Outcome.EVICT, Outcome.HELD_BACK]

    @pytest.mark.parametrize("launcher", [{"priority": 0}, {"preemptionPolicy": "Never"}])
    @pytest.mark.parametrize(("cpu", "outcome"), [(1, "evict"), (2, "gang-cannot-start")])
    def test_a_member_that_cannot_preempt_may_use_what_the_others_leave(self, launcher, cpu, outcome):
        stage = Stage(*jobs(1))
        stage.put(*members(1, first=1, minimum=2, cpu=cpu, **launcher))
        assert stage.arrive(members(1, minimum=2, cpu=3)) == [outcome]

    def test_one_members_offer_says_nothing_of_the_zone_of_anothers_volume(self):
        volumes = [each for zone in "ab" for each in build.volume(zone, zones=[zone])]
        gang = [members(1, first=i, minimum=2, volumes=build.claim(zone))[0] for i, zone in enumerate("ab")]
        assert Stage(*zones([1], [1]), *volumes).arrive(gang, scope=Scope()) == [Outcome.EVICT] * 2

    def test_a_victim_that_keeps_the_gang_out_of_a_whole_zone_refuses_no_gang(self):
        stage = Stage(node("a", zone="z"), node("b", zone="z"), job("low", "a", 1, apart=[term("new", ZONE)]))
        stage.put(*(gang := members(2)))
        assert [each.name for each in stage.call(gang[0]).victims] == ["low"]

    @pytest.mark.parametrize(("nodes", "outcome"), [(8, "gang-cannot-start"), (12, "evict")])
    def test_a_gang_of_very_many_shapes_is_checked_by_its_smallest(self, nodes, outcome):
        gang = [members(1, first=i, minimum=12, cpu=4 - i / 100)[0] for i in range(12)]
        assert Stage(*jobs(*[1] * nodes)).arrive(gang) == [outcome] * 12

    def test_bound_members_count_towards_the_minimum(self):
        bound = [node("a"), *members(1, minimum=3, on="a")]
        assert evicted([*bound, *jobs(1, 1)], members(2, first=1, minimum=3)) == named("job", 0, 1)

    def test_a_resource_that_the_scheduler_ignores_refuses_no_gang(self):
        gang = members(2, requests={GPU: "1"})
        offer = {name: [name] for name in named("job", 0, 1)}
        assert decide([*jobs(1, 1), *gang], gang[0], offer).gang.placeable == 2

    def test_nodes_that_a_complete_offer_lacks_do_not_count_if_a_filter_is_unknown(self):
        stage = Stage(*jobs(1, 1, 1))
        outcomes = stage.arrive(members(3), offered=["job-0", "job-1"], scope=Scope())
        assert outcomes == [Outcome.GANG_CANNOT_START] * 3


def pod_group(api_version, spec, kind="PodGroup"):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "g"}, "spec": spec}


AT_LEAST_THREE = {"gang": {"minCount": 3}}
MINIMUMS = {
    "Kueue": ({"labels": {NAME: "g"}, "annotations": {COUNT: "3"}}, None),
    "Koordinator": (
        {
            "annotations": {
                "gang.scheduling.koordinator.sh/name": "g",
                "gang.scheduling.koordinator.sh/min-available": "3",
            }
        },
        None,
    ),
    "coscheduling's older labels": (
        {
            "labels": {
                "pod-group.scheduling.sigs.k8s.io/name": "g",
                "pod-group.scheduling.sigs.k8s.io/min-available": "3",
            }
        },
        None,
    ),
    "LeaderWorkerSet": (
        {
            "labels": {"leaderworkerset.sigs.k8s.io/group-key": "g"},
            "annotations": {"leaderworkerset.sigs.k8s.io/size": "3"},
            "owner": "StatefulSet/g",
        },
        None,
    ),
    "a Deployment that says so": (
        {"labels": {NAME: "g"}, "annotations": {COUNT: "3"}, "owner": "ReplicaSet/g"},
        None,
    ),
    "coscheduling": (
        {"labels": {"scheduling.x-k8s.io/pod-group": "g"}},
        pod_group("scheduling.x-k8s.io/v1alpha1", {"minMember": 3}),
    ),
    "Volcano": (
        {"annotations": {"scheduling.k8s.io/group-name": "g"}},
        pod_group("scheduling.volcano.sh/v1beta1", {"minMember": 3}),
    ),
    "1.35": (
        {"workloadRef": {"name": "g", "podGroup": "workers"}},
        pod_group(
            "scheduling.k8s.io/v1alpha1",
            {
                "podGroups": [
                    {"name": "driver", "policy": {"basic": {}}},
                    {"name": "workers", "policy": AT_LEAST_THREE},
                ]
            },
            "Workload",
        ),
    ),
    **{
        version: (
            {"schedulingGroup": {"podGroupName": "g"}},
            pod_group(f"scheduling.k8s.io/{version}", {"schedulingPolicy": AT_LEAST_THREE}),
        )
        for version in ("v1alpha2", "v1beta1")
    },
}


@pytest.mark.parametrize(("fields", "group"), MINIMUMS.values(), ids=MINIMUMS)
def test_the_minimum_comes_from_the_pod_or_its_pod_group(fields, group):
    gang = [pod(f"new-{i}", cpu=4, priority=1000, **fields) for i in range(3)]
    stage = Stage(*jobs(1, 1))
    if group:
        assert Stage(*jobs(1, 1)).arrive(gang)[0] == Outcome.EVICT
        stage.cluster.put(read(kind_of(group["kind"], group["apiVersion"]), group))
    assert stage.arrive(gang) == [Outcome.GANG_CANNOT_START] * 3


class TestMembersToCome:
    @staticmethod
    def created(seconds):
        return {"metadata": {"creationTimestamp": timestamp(seconds)}}

    def test_a_gang_waits_for_its_minimum_but_not_for_ever(self):
        stage = Stage(*jobs(1, 1, 1))
        gang = members(2, minimum=3, **self.created(0))
        stage.elapsed = 299
        assert stage.arrive(gang) == [Outcome.AWAITING_MEMBERS] * 2
        stage.elapsed = 300
        assert stage.arrive(gang) == [Outcome.EVICT] * 2

    def test_gated_members_are_waited_for_from_the_first_failure(self):
        stage = Stage(*jobs(1, 1))
        stage.put(*members(1, first=1, minimum=2, schedulingGates=[{"name": "x"}], **self.created(-3600)))
        ungated = members(1, minimum=2, **self.created(-3600))
        assert stage.arrive(ungated, scope=Scope(first_failure=NOW)) == [Outcome.AWAITING_MEMBERS]

    def test_gated_members_get_no_victims_and_no_room(self):
        stage = Stage(*jobs(1, 1, 1, 1, gang="a"), *jobs(3))
        stage.put(*members(3, first=1, minimum=None, schedulingGates=[{"name": "x"}]))
        stage.arrive(members(1, minimum=None))
        assert (stage.evicted, len(stage.cluster.nominated())) == ({"job-0"}, 1)

    def test_the_pods_to_come_do_not_share_the_first_ones_volume(self):
        first = members(1, minimum=3, owner="StatefulSet/new", volumes=build.claim("v"))
        assert evicted([*zones([5], [1], [1]), *build.volume("v", zones=["a"])], first) == {"a-0"}

    def test_a_leader_is_no_pattern_for_its_workers(self):
        fields = MINIMUMS["LeaderWorkerSet"][0] | {"nodeSelector": {ZONE: "a"}}
        assert evicted(zones([1], [1, 1]), [pod("leader", cpu=4, priority=1000, **fields)]) == {"a-0"}

    def test_a_group_with_no_minimum_waits_only_while_it_grows(self):
        stage = Stage(*jobs(1, 1))
        gang = members(2, minimum=None, **self.created(0))
        assert stage.arrive(gang) == [Outcome.AWAITING_MEMBERS] * 2
        stage.elapsed = 2
        assert stage.arrive(gang) == [Outcome.EVICT] * 2

    @pytest.mark.parametrize(
        ("minimum", "outcome"), [(3, "evict"), (4, "gang-cannot-start"), (999_999_999, "gang-cannot-start")]
    )
    def test_a_stateful_set_is_planned_for_from_its_first_pod(self, minimum, outcome):
        stage = Stage(*jobs(1, 1, 1))
        assert stage.arrive(members(1, minimum=minimum, owner="StatefulSet/new", **self.created(-2))) == [
            outcome
        ]
        assert len(stage.cluster.nominated()) == (
            outcome == "evict"
        )  # no room is held for pods that do not exist


class TestBetweenCalls:
    def test_of_two_gangs_at_once_one_starts_and_the_other_evicts_nobody(self):
        stage = Stage(*jobs(*[1] * 6))
        both = [member for pair in zip(members(4, "x"), members(4, "y"), strict=True) for member in pair]
        assert stage.arrive(both) == [Outcome.EVICT, Outcome.GANG_CANNOT_START] * 4

    def test_two_gangs_do_not_count_on_the_same_disruptions(self):
        stage = Stage(*jobs(*[1] * 4, labels={"app": "db"}), pdb("db", "db", 2, currentHealthy=4))
        both = [member for pair in zip(members(2, "x"), members(2, "y"), strict=True) for member in pair]
        assert stage.arrive(both) == [Outcome.EVICT, Outcome.GANG_CANNOT_START] * 2

    @pytest.mark.parametrize(
        ("priority", "after", "victim"), [(1000, 0, "job-2"), (2000, 0, "job-1"), (1000, PLAN_LASTS, "job-1")]
    )
    def test_its_room_is_held_against_others_up_to_its_priority_and_for_a_time(self, priority, after, victim):
        stage = Stage(*jobs(1, 2, 9))
        stage.put(*(gang := members(2)))
        stage.call(gang[0])
        stage.cluster.remove("Pod", "job-0")
        stage.put(members(1, on="job-0", priority=3000)[0])
        stage.elapsed = after
        assert [each.name for each in stage.call(pod("other", cpu=4, priority=priority)).victims] == [victim]

    CHANGES = {  # noqa: RUF012
        "a victim becomes protected": job("job-2", "job-2", 3, **KEEP),
        "a node is cordoned": node("job-2", unschedulable=True),
        "another pod is nominated": pod("other", cpu=1, priority=2000, nominated="job-2"),
        "a hard PDB appears": pdb("late", "job-2", 0),
    }

    @pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
    @pytest.mark.parametrize(("spare", "victims"), [([9], named("job", 0, 1, 3)), ([], {"job-0"})])
    def test_a_plan_that_goes_stale_is_made_again_or_stopped_at_once(self, change, spare, victims):
        stage = Stage(*jobs(1, 2, 3, *spare))
        stage.put(*(gang := members(3)))
        stage.call(gang[0])
        stage.put(change)
        for member in gang[1:]:
            stage.call(member)
        assert stage.evicted == victims

    def test_after_a_restart_the_gang_that_was_broken_goes_on_giving_way(self):
        stage = Stage(*jobs(1, 1, 1, 1, gang="a"), *jobs(0.5, 5, 5, 5))
        stage.put(*(gang := members(4)))
        for member in gang:
            assert stage.call(member).outcome is Outcome.EVICT
            stage.restart()
        assert stage.evicted == named("a", 0, 1, 2, 3)

    def test_a_plan_of_placeholders_that_goes_stale_does_not_skip_the_delay(self):
        stage = Stage(*jobs(1, 1, prefix="spare", priority=-1), *jobs(1), delay="3m")
        stage.put(*(gang := members(2)))
        just_failed = Scope(is_modelled=True, first_failure=NOW)
        [left] = named("spare", 0, 1) - {stage.call(gang[0], scope=just_failed).node}
        stage.put(node(left, unschedulable=True))
        assert stage.call(gang[1], scope=just_failed).outcome is Outcome.DELAYED

    def test_the_last_member_keeps_to_the_plan_once_the_others_are_bound(self):
        stage = Stage(*jobs(1, 1, gang="a"), *jobs(0.5, 5))
        stage.put(*(gang := members(2)))
        node_name = stage.call(gang[0]).node
        stage.cluster.remove("Pod", node_name)
        stage.put(*members(1, minimum=2, on=node_name))
        stage.call(gang[1])
        assert stage.evicted == named("a", 0, 1)

    def test_members_may_call_in_any_order_and_take_each_others_room(self, plans):
        stage = Stage(*jobs(1, 2, 9))
        stage.put(*(gang := members(4, cpu=2)))
        stage.call(gang[3])
        stage.cluster.remove("Pod", "job-0")
        stage.put(*members(1, first=2, minimum=4, cpu=2, on="job-0"))  # it found the spare room by itself
        stage.call(gang[0])
        stage.call(gang[1])
        assert (stage.evicted, len(plans)) == (named("job", 0, 1), 1)

    def test_planned_nodes_are_used_although_they_were_not_offered(self):
        stage = Stage(*jobs(9, 1, 1))
        stage.arrive(members(2), offered=["job-0"], scope=Scope(all_nodes=True, is_modelled=True))
        assert stage.evicted == named("job", 1, 2)

    @pytest.mark.parametrize(
        ("count", "outcome", "made"), [(5, Outcome.EVICT, 3), (7, Outcome.GANG_CANNOT_START, 7)]
    )
    def test_a_larger_gang_is_checked_whole_and_planned_in_parts(
        self, count, outcome, made, plans, monkeypatch
    ):
        monkeypatch.setattr(demand, "MAX_MEMBERS", 2)
        stage = Stage(*jobs(*range(1, 7)))
        assert stage.arrive(members(count)) == [outcome] * count
        assert (stage.evicted, len(plans)) == (named("job", *range(5)) if count == 5 else set(), made)

"""The mixed workload, and the accounting of both benchmarks on it."""

import math
import random
from statistics import fmean, median, stdev

import pytest

from loadtests.bench import closed_loop, mixed, report
from loadtests.mixed import accounts, harm, manifests, scenarios
from loadtests.mixed.accounts import Account, Life, account
from loadtests.mixed.cost import Cost
from loadtests.mixed.harm import Harm
from loadtests.mixed.workload import BATCH, NODE_CORES, Cluster, Pod, Room, Workload, by_workload


def pod(role="service", cores=1, gib=1, priority=0, age=0):
    return Pod(role, Workload(role), role, cores, gib, priority, 3600, "own", age)


def pods(role, size, max_unavailable=None, name="app", **fields):
    workload = Workload(name, size, max_unavailable)
    return [pod(role, **fields)._replace(name=f"{name}-{i}", workload=workload) for i in range(size)]


def spark(executors, **fields):
    first, *rest = pods("executor", 1 + executors, name="spark", **fields)
    return [first._replace(role="driver"), *rest]


def ran(pod, started=-1, evicted=math.inf):
    return Life(pod, started, bound=started, started=started, deleted=evicted, is_victim=evicted < math.inf)


@pytest.fixture(scope="module")
def clusters():
    return [scenarios.cluster(random.Random(seed), 90, 0.9) for seed in range(20)]


@pytest.fixture(scope="module")
def workloads(clusters):
    return [pods for cluster in clusters for pods in by_workload(cluster.pods).values()]


class TestPopulation:
    @pytest.mark.parametrize("fill", [0.86, 0.94])
    def test_a_cluster_is_as_full_as_asked_and_no_node_is_overfull(self, fill):
        free = scenarios.cluster(random.Random(0), 90, fill).free().values()
        assert 1 - fmean(room.cores for room in free) / NODE_CORES == pytest.approx(fill, abs=0.001)
        assert min(min(room) for room in free) >= 0

    def test_the_share_of_batch_pods_and_the_median_age(self, workloads):
        found = [each for pods in workloads for each in pods]
        assert fmean(each.role in BATCH for each in found) == pytest.approx(0.4, abs=0.02)
        assert median(each.age for each in found) == pytest.approx(80 * 60, rel=0.1)

    def test_services_have_few_replicas_with_a_long_tail(self, workloads):
        sizes = [len(pods) for pods in workloads if pods[0].role == "service"]
        assert sizes.count(1) / len(sizes) == pytest.approx(1 / 3, abs=0.03)
        assert sizes.count(2) / len(sizes) == pytest.approx(1 / 5, abs=0.03)
        assert max(sizes) >= 20

    def test_every_kind_is_there(self, workloads):
        kinds = {(pods[0].role, pods[0].workload.max_unavailable is not None) for pods in workloads}
        with_pdbs = {("service", True), ("stateful", True)}
        assert kinds == with_pdbs | {
            (role, False) for role in ("service", "stateful", "job", "gang", "driver")
        }

    def test_a_workload_is_whole_with_one_priority_and_one_age(self, workloads):
        assert all(len(pods) == pods[0].workload.size for pods in workloads)
        assert all(len({(each.priority, each.age) for each in pods}) == 1 for pods in workloads)

    def test_a_seed_decides_the_scenario(self):
        first, again, other = (scenarios.with_arrivals(seed, 8, 0.9, 3600) for seed in (1, 1, 2))
        assert first == again != other

    @pytest.mark.parametrize("fill", [0.85, 0.97])
    def test_the_offered_load_stays_near_the_fill(self, fill):
        start, arrivals = scenarios.with_arrivals(0, 32, fill, 7200)
        started = [(-each.age, each) for each in start.pods]
        started += [(arrival.at, each) for arrival in arrivals for each in arrival.pods]
        loads = [
            sum(each.cores for at, each in started if at <= now < at + each.duration) / (32 * NODE_CORES)
            for now in range(900, 7200, 60)
        ]
        assert fmean(loads) == pytest.approx(fill, abs=0.02)
        assert stdev(loads) < 0.04  # the preemptors come at random


class TestManifests:
    def test_a_driver_owns_its_executors(self):
        driver, executor = manifests.running(spark(1), zero=0)
        [owner] = executor["metadata"]["ownerReferences"]
        assert (owner["kind"], owner["uid"]) == ("Pod", driver["metadata"]["uid"])
        assert driver["spec"]["restartPolicy"] == "Never"

    def test_only_a_gang_has_the_label_of_a_job_set(self):
        found = manifests.running([*pods("gang", 2), pod("job")], zero=0)
        assert [each["metadata"]["labels"].get(manifests.JOB_SET) for each in found] == ["app", "app", None]

    def test_a_running_pod_is_ready_and_its_container_has_its_age(self):
        [status] = (each["status"] for each in manifests.running([pod(age=60)], zero=3600))
        assert [(each["type"], each["status"]) for each in status["conditions"]] == [("Ready", "True")]
        assert status["containerStatuses"][0]["state"] == {"running": {"startedAt": "1970-01-01T00:59:00Z"}}

    def test_a_pdb_has_the_status_of_its_ready_pods(self):
        [budget] = manifests.budgets(Cluster([], [*pods("stateful", 5, max_unavailable=1), pod()]))
        fields = ("expectedPods", "currentHealthy", "desiredHealthy", "disruptionsAllowed")
        assert [budget["status"][each] for each in fields] == [5, 5, 4, 1]


class TestHarm:
    @pytest.mark.parametrize(
        ("victims", "free", "cores"),
        [
            pytest.param([pod(cores=2)], {"own": Room(), "a": Room(1)}, 2, id="its own node is no refuge"),
            pytest.param([pod(cores=2), pod(cores=2)], {"a": Room(3)}, 2, id="room is used once"),
            pytest.param([pod(cores=2), pod(cores=2)], {"a": Room(3), "b": Room(2)}, 0, id="two nodes"),
            pytest.param([pod(gib=8)], {"a": Room(4, 7)}, 1, id="memory counts"),
            pytest.param([pod(cores=2), pod(priority=1)], {"a": Room(2)}, 2, id="priority goes first"),
        ],
    )
    def test_stranded_cores(self, victims, free, cores):
        assert harm.stranded(victims, free) == cores

    @pytest.mark.parametrize(
        ("role", "size", "lost", "outages"),
        [
            ("service", 1, 1, 1),
            ("service", 3, 2, 0),
            ("service", 3, 3, 1),
            ("stateful", 3, 1, 0),
            ("stateful", 3, 2, 1),
            ("stateful", 3, 3, 1),
            ("stateful", 5, 2, 0),
            ("stateful", 5, 3, 1),
            ("job", 1, 1, 0),
        ],
    )
    def test_outages(self, role, size, lost, outages):
        assert harm.outages(pods(role, size)[:lost]) == outages

    @pytest.mark.parametrize(("max_unavailable", "violations"), [(None, 0), (4, 0), (3, 0), (1, 2)])
    def test_violations_by_three_victims(self, max_unavailable, violations):
        assert harm.violations(pods("service", 8, max_unavailable)[:3]) == violations

    @pytest.mark.parametrize(
        ("victims", "core_hours"),
        [
            (["service"], 0),
            (["job"], 1),
            (["gang-0"], 4),
            (["gang-0", "gang-1"], 4),
            (["spark-1"], 1),
            (["spark-0"], 3),
            (["spark-0", "spark-1"], 3),
        ],
    )
    def test_work_lost_where_each_pod_has_run_a_core_hour(self, victims, core_hours):
        hour = {"cores": 2, "age": 1800}
        cluster = [pod(**hour), pod("job", **hour), *pods("gang", 4, name="gang", **hour), *spark(2, **hour)]
        assert harm.work_lost([each for each in cluster if each.name in victims], cluster) == core_hours

    def test_the_promise_ranks_violations_then_the_top_priority_then_outages(self):
        best_first = [
            [pod("job")],
            [pod("service")],
            [pod("job", priority=100)],
            pods("service", 4, max_unavailable=1)[:2],
        ]
        for i, ours in enumerate(best_first):
            assert [harm.breaks_promise(ours, stock) for stock in best_first] == [j < i for j in range(4)]

    def test_more_victims_alone_do_not_break_the_promise(self):
        victims = pods("service", 3, priority=100)[:2]
        found = harm.harm_of(victims, [pod("job", priority=100)], Cluster(["own"], victims))
        assert found == Harm(pods=2, outages=0, violations=0, work_lost=0, stranded=2, broken_promises=0)

    def test_the_targets_are_the_defaults_alone(self):
        stock = Harm(pods=10, outages=4, violations=1, work_lost=4, stranded=10, broken_promises=0)
        at_the_limit = Harm(pods=14, outages=1, violations=1, work_lost=1, stranded=7, broken_promises=0)
        beyond = Harm(*(each + 1 for each in at_the_limit))

        def verdicts(**sides):
            return [each.is_met for each in mixed.figures("", [{"stock": stock, **sides}])]

        assert verdicts(default=at_the_limit) == [True] * 6
        assert verdicts(default=beyond, other=beyond) == [False] * 6 + [None] * 6


class TestAccounts:
    """With a compression of 3600, a second stands for an hour."""

    def test_a_victim_comes_back_and_evicts_another(self):
        preemptor, job, service = pod("preemptor", cores=4), pod("job", cores=2), pod()
        lives = [
            Life(job, created=-3, bound=-3, started=-3, deleted=1, is_victim=True, evicted_for=preemptor),
            Life(preemptor, created=1, bound=1.5),
            Life(job, created=2, bound=3),
            Life(service, created=-9, bound=-9, started=-9, deleted=2, is_victim=True, evicted_for=job),
            Life(service, created=2),
        ]
        assert account(lives, end=10, compression=7200) == Account(
            evictions=2,
            knock_on=1,
            unserved=2 * 8,
            work_lost=2 * 8,
            pending=2 * (2 + 2 + 8),
            preemptors_pending=2 * 2,
            to_bind=(0.5,),
        )

    def test_nothing_after_the_end_counts(self):
        lives = [
            ran(pod("job"), evicted=11),
            ran(pod("service"), evicted=11),
            Life(pod("preemptor"), created=8, bound=12),
            Life(pod("preemptor"), created=11),
        ]
        expected = Account(pending=2, preemptors_pending=2, to_bind=(2,), unbound=1)
        assert account(lives, end=10, compression=3600) == expected

    def test_a_victim_that_was_never_bound_stops_waiting_and_loses_no_work(self):
        lives = [Life(pod("job"), created=1, deleted=3, is_victim=True)]
        assert account(lives, end=10, compression=3600) == Account(evictions=1, pending=2)

    def test_a_pod_that_is_deleted_with_its_gang_loses_its_work_but_is_no_victim(self):
        first, second = pods("gang", 2)
        lives = [ran(first, started=0, evicted=3), Life(second, created=0, bound=0, started=0, deleted=3)]
        assert account(lives, end=10, compression=3600) == Account(evictions=1, work_lost=6)

    def test_a_service_is_down_only_while_none_of_its_pods_is_ready(self):
        first, second = pods("service", 2)
        lives = [ran(first, evicted=1), ran(second, evicted=3), ran(first, started=5, evicted=9)]
        assert account(lives, end=10, compression=3600).unserved == (5 - 3) + (10 - 9)

    @pytest.mark.parametrize(("back", "harms"), [(1.5, 0), (2.5, 1)])
    def test_a_second_eviction_does_harm_only_before_the_first_victim_is_back(self, back, harms):
        first, second, third = pods("stateful", 3, max_unavailable=1)
        lives = [ran(first, evicted=1), ran(second, evicted=2), ran(third), ran(first, started=back)]
        found = account(lives, end=10, compression=3600)
        assert (found.quorums_lost, found.violations) == (harms, harms)

    @pytest.mark.parametrize(("max_unavailable", "violations"), [(None, 0), (1, 2)])
    def test_a_quorum_is_lost_once_but_each_eviction_past_a_pdb_counts(self, max_unavailable, violations):
        lives = [ran(each, evicted=1) for each in pods("stateful", 3, max_unavailable)]
        assert account(lives, 10, 3600) == Account(evictions=3, quorums_lost=1, violations=violations)

    def test_evicting_a_pod_that_is_not_ready_violates_no_pdb(self):
        first, second = pods("service", 2, max_unavailable=1)
        lives = [
            ran(first, evicted=1),
            ran(second),
            Life(first, created=1, bound=2, deleted=2, is_victim=True),
        ]
        assert account(lives, end=10, compression=3600).violations == 0

    def test_seeds_are_added_up(self):
        both = [Account(evictions=1, unserved=2, to_bind=(6,)), Account(evictions=2, to_bind=(1,))]
        assert accounts.total(both) == Account(evictions=3, unserved=2, to_bind=(6, 1))

    def test_a_total_can_be_met_though_a_seed_is_lost(self):
        def seeds(*lost):
            return [Account(work_lost=each, pending=5, to_bind=(1,)) for each in lost]

        figures = closed_loop.figures("", {"stock": seeds(10, 1), "default": seeds(2, 3)})
        by_group = {each.group: each for each in figures}
        assert by_group[closed_loop.WORK_LOST].is_met
        assert by_group[f"{closed_loop.WORK_LOST}, below stock's in"].ours == 1
        assert by_group[f"{closed_loop.PENDING}, below stock's in"].ours == 0

    def test_where_stock_has_none_only_none_meets_the_target(self):
        sides = {"stock": [Account(to_bind=(1,))], "default": [Account(quorums_lost=1, to_bind=(1,))]}
        figures = list(closed_loop.figures("", sides))
        assert [each.group for each in figures if each.is_met is False] == [closed_loop.QUORUMS_LOST]
        assert report.markdown(figures).count("missed") == 1

    def test_a_costs_times_are_compressed_and_its_other_arguments_are_not(self):
        assert Cost("work-lost").compressed(10)["args"] == {"restartSeconds": 6}
        tuned = Cost("work-lost", {"restartSeconds": 20, "resources": ["cpu"]})
        assert tuned.compressed(10)["args"] == {"restartSeconds": 2, "resources": ["cpu"]}

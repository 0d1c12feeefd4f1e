"""`ignoreBudgets`: PDBs that the scheduler counts, and we do not."""

import pytest

from extender.cache.disruptions import uncounted_disruptions
from extender.kube.incoming import read_incoming
from extender.kube.schema import InputError
from extender.model import default_preemption
from tests import build
from tests.build import pdb, pod
from tests.scene import Scene

GAME = {"namespace": "games", "labels": {"app": "game"}}
SPENT = pdb("agones-safe-to-evict", "game", 0, "games")
TRUST = pytest.mark.parametrize("trusted", [[], ["games"]], ids=["best effort", "hard"])


def game_or_database(*more, **policy):
    return Scene(pod("game", "a", 4, **GAME), pod("db", "b", 4, 500), SPENT, *more, **policy)


@TRUST
@pytest.mark.parametrize(
    ("globs", "victim"),
    [
        ([], "db"),
        (["agones-safe-to-evict"], "game"),
        (["agones-*"], "game"),
        ("other, games/*", "game"),
        (["g?mes/agones-*"], "game"),
        (["agones"], "db"),
        (["safe-*"], "db"),
        (["games*"], "db"),
        (["other/agones-*"], "db"),
        (["Agones-*"], "db"),
    ],
)
def test_a_pdb_is_ignored_by_its_name_or_its_namespace_and_name(trusted, globs, victim):
    decision = game_or_database(ignoreBudgets=globs, trustedNamespaces=trusted).decide()
    assert [each.name for each in decision.victims] == [victim]
    assert (decision.violations, decision.overridden, decision.budgets) == (0, {}, {})


@TRUST
def test_the_pods_other_pdbs_still_count(trusted):
    scene = game_or_database(
        pdb("own", "game", 0, "games"), ignoreBudgets="agones-*", trustedNamespaces=trusted
    )
    assert scene.victims() == ["db"]


def test_only_a_pdb_that_counts_is_spent_or_holds_a_preemptor_back():
    games = pod("one", "a", 4, **GAME), pod("two", "b", 4, **GAME)
    own = pdb("own", "game", 1, "games")
    scene = Scene(*games, SPENT, own, ignoreBudgets="agones-*", trustedNamespaces="games")
    assert len(scene.victims(cpu=4, name="first")) == 1
    assert uncounted_disruptions(scene.cluster)[scene.cluster.budgets.numbers["games/own"]] == 1
    assert scene.decide(cpu=4, name="second").hold.budgets == ("games/own",)


def test_an_offer_that_was_made_with_the_pdb_counted_is_no_mismatch():
    pods = pod("game", "a", 2, **GAME), pod("db", "a", 2, 500), pod("peer", "b", 4, 1000)
    scene = Scene(*pods, SPENT, ignoreBudgets="agones-*")
    offered = default_preemption.candidates(scene.cluster, read_incoming(pod("new", cpu=2, priority=1000)))
    assert [each.name for each in offered["a"].victims] == ["db"]
    decision = scene.decide()
    assert ([each.name for each in decision.victims], decision.mismatch) == (["game"], None)


@pytest.mark.parametrize("glob", ["", "a/b/c", "/name", "games/", "[a-z]", "Games/name"])
def test_a_bad_glob_is_refused(glob):
    with pytest.raises(InputError, match=r"ignoreBudgets\[0\]: .* is not a PDB's name or namespace/name"):
        build.loaded(ignoreBudgets=[glob])

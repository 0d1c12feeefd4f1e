import pytest

from extender.kube.schema import InputError
from extender.policy.reload import PolicyFile
from tests import build
from tests.build import node, offer, pod
from tests.server.support import metric, preempt, until_metric

GAMES = build.policy(protect=[{"name": "games", "namespaces": ["games"]}])


async def rules_after(policy, polls=2):
    for _ in range(polls):
        await policy.poll()
    return [rule.name for rule in policy.protections.policy.preemption.protect]


@pytest.fixture
def policy(policy_file):
    policy_file.write_text(GAMES)
    return PolicyFile(build.cluster(), policy_file)


def test_a_bad_policy_at_the_start_is_an_error(policy_file):
    with pytest.raises(InputError, match=r"policy\.yaml: No such file"):
        PolicyFile(build.cluster(), policy_file)


async def test_a_config_maps_symlink_swap_is_followed(tmp_path):
    def publish(version, text):
        (tmp_path / version).mkdir()
        (tmp_path / version / "policy.yaml").write_text(text)
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    publish("..1", build.policy())
    (tmp_path / "policy.yaml").symlink_to("..data/policy.yaml")
    policy = PolicyFile(build.cluster(), tmp_path / "policy.yaml")
    assert await rules_after(policy) == []
    publish("..2", GAMES)
    assert await rules_after(policy) == ["games"]


async def test_a_file_that_is_still_being_written_is_not_used(policy, policy_file):
    policy_file.write_text(build.policy())
    assert await rules_after(policy, polls=1) == ["games"]
    policy_file.write_text(GAMES.replace('"name": "games"', '"name": "new"'))
    assert [await rules_after(policy, polls=1) for _ in range(2)] == [["games"], ["new"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (GAMES[:-9], "line"),
        (GAMES.replace("protect", "protekt"), "protekt"),
        (None, "No such"),
    ],
)
async def test_a_bad_edit_keeps_the_last_good_policy_and_is_reported_once(
    policy, policy_file, caplog, text, cause
):
    policy_file.unlink() if text is None else policy_file.write_text(text)
    assert (await rules_after(policy, polls=6), policy.is_current, policy.failures) == (["games"], False, 1)
    [error] = (record.message for record in caplog.records if record.levelname == "ERROR")
    assert cause in error
    policy_file.write_text(GAMES)
    assert (await rules_after(policy), policy.is_current) == (["games"], True)


async def test_an_open_rule_draws_a_warning_when_it_is_loaded(policy, policy_file, caplog):
    policy_file.write_text(build.policy(protect=[{"name": "open"}]))
    await rules_after(policy)
    assert "rule 'open' can match any namespace" in caplog.text


async def test_a_running_server_follows_the_file(serve, policy_file):
    client = await serve(build.cluster(node("a"), pod("game", "a", 4, namespace="games")))
    policy_file.write_text(GAMES)
    await until_metric(client, "reprieve_policy_info", 1, hash=build.parse(GAMES.encode()).digest)
    policy_file.write_text("{")
    await until_metric(client, "reprieve_policy_last_reload_successful", 0)
    assert await metric(client, "reprieve_policy_reload_errors_total") == 1
    assert await preempt(client, offer(a=["game"])) == {}

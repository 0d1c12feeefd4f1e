import re
import sys

from extender.sources.snapshot import sample_pods
from loadtests.rig.processes import free_port, running
from loadtests.rig.reprieve import Extender


def test_serve_imports_no_other_commands_code(tmp_path):
    address, log = f"127.0.0.1:{free_port()}", tmp_path / "log"
    extender = Extender(f"http://{address}")
    command = [sys.executable, "-X", "importtime", "-m", "extender", "serve", "--sample", "--listen", address]
    offer = {"node-1": {"Pods": [{"UID": "uid-archiver"}]}}
    with running(command, log, extender.is_ready):
        reply = extender.call("preempt", Pod=sample_pods()["checkout"], NodeNameToMetaVictims=offer)
    assert reply["NodeNameToMetaVictims"]["node-1"]["Pods"] == [
        {"UID": f"uid-worker-{number}"} for number in range(1, 5)
    ]
    imported = re.findall(r"^import time:.*\| +(\S+)$", log.read_text(), re.MULTILINE)
    assert "extender.server.routes" in imported
    assert [name for name in imported if name.startswith("extender.tools")] == []
    assert "kubernetes_asyncio" not in imported  # it talks to no cluster

"""The openb benchmark, on a trace small enough to work out by hand."""

import re

from loadtests import openb
from loadtests.openb_trace import read_objects

NODES = "sn,cpu_milli,memory_mib,gpu,model\nn1,16000,65536,2,T4\n"
PODS = """name,cpu_milli,memory_mib,num_gpu,qos
small,1000,1024,1,BE
{padding}large,9000,4096,1,BE
urgent,1000,1024,1,LS
"""
# A pod arrives each minute, so `small` has run for 100 minutes and `large` for 2.
PADDING = "".join(f"idle-{i},1,1,0,LS\n" for i in range(97))


def test_only_fewest_pods_evicts_the_small_old_pod(plane, tmp_path, capsys):
    (tmp_path / "nodes.csv").write_text(NODES)
    (tmp_path / "pods.csv").write_text(PODS.format(padding=PADDING))
    openb.compare(plane, *read_objects(tmp_path / "nodes.csv", tmp_path / "pods.csv", prioritised=True))
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if re.match(r"\S+( +\d+)+$", line)]
    assert rows == [
        ["stock", "1", "1", "1", "0", "0"],
        ["default", "1", "1", "1", "0", "0"],
        ["fewest-pods", "1", "1", "1", "2", "2"],
    ]

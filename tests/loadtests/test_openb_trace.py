import pytest

from loadtests.openb_trace import read_pods

HEADER = "name,cpu_milli,memory_mib,num_gpu,qos\n"


def read(tmp_path, text):
    (tmp_path / "pods.csv").write_text(text)
    return read_pods(tmp_path / "pods.csv")


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}p,500,64,1,LS\n",
        "\ufeffQoS, Name,CPU_milli,memory_mib,num_gpu\r\n,,,,\r\n\r\nls, p,500,64,1",
    ],
)
def test_a_row_becomes_a_pod(tmp_path, text):
    [pod] = read(tmp_path, text)
    assert (pod["metadata"]["name"], pod["spec"]["priority"]) == ("p", 1000)
    assert pod["spec"]["containers"][0]["resources"]["requests"] == {
        "cpu": "500m",
        "memory": "64Mi",
        "nvidia.com/gpu": "1",
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER.replace(",", ";"), "between commas"),
        (f"{HEADER}p,half,64,1,LS\n", "line 2: cpu_milli"),
        (f"{HEADER}p,500,64,1,gold\n", "unknown qos, 'gold'"),
    ],
)
def test_a_refusal_names_the_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, text)

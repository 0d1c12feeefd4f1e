"""A running program that has Prometheus metrics."""

import re
import subprocess
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from loadtests.rig.processes import loopback_session


class Server:
    process: subprocess.Popen[bytes]  # once it is started

    def __init__(self, url: str, ca: Path | None = None) -> None:
        self.url, self._http = url, loopback_session()
        self._http.verify = str(ca) if ca else True

    def is_ready(self) -> bool:
        response = self._http.get(f"{self.url}/readyz", timeout=30)
        if response.status_code == 404:  # kube-scheduler 1.30
            response = self._http.get(f"{self.url}/healthz", timeout=30)
        return response.ok

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        lines = self._http.get(f"{self.url}/metrics", timeout=30).text.splitlines()
        text = "\n".join(line for line in lines if line.startswith(name))
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return sum(
            each.value for each in samples if each.name == name and labels.items() <= each.labels.items()
        )

    def megabytes(self, *, peak: bool = True) -> float:
        """Resident memory."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        [kibibytes] = re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", status)
        return int(kibibytes) * 1024 / 1e6

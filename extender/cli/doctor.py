"""`reprieve doctor`"""

from pathlib import Path

import typer
import uvloop

from extender.cli import options
from extender.cli.options import option


def doctor(
    kubeconfig: Path | None = options.KUBECONFIG,
    lease: str | None = options.LEASE,
    url: str | None = option("URL", "Check this server, in place of the sidecars."),
    policy: Path | None = option("FILE", "The policy, if no ConfigMap holds it. Its plugins are not run."),
    scheduler_config: Path | None = option("FILE", "The scheduler's config, if no ConfigMap holds it."),
    user: str | None = option("NAME", "The extender's user name, if its pod does not show it."),
    output: options.Format = options.OUTPUT,
) -> None:
    """Check a live installation. It says how to mend what is wrong, and changes nothing.

    Exit status: 0 if all is well, 1 for an error, 3 for warnings or checks that could not be made.
    """
    from extender.kube.documents import naming, read_bounded
    from extender.tools.doctor import findings
    from extender.tools.doctor.examine import Options, examine
    from extender.tools.sidecar.files import Mounted
    from extender.tools.sidecar.session import opened

    def local(path: Path | None) -> Mounted | None:
        if path is None:
            return None
        with naming(path):
            return Mounted(read_bounded(path), str(path))

    async def run(given: Options) -> list[findings.Finding]:
        async with opened(kubeconfig) as session:
            return await examine(session, given)

    lease, url = options.checked_lease(lease), url and options.checked_url(url)
    with options.exiting_on_bad_input():
        found = uvloop.run(run(Options(lease, url, user, local(policy), local(scheduler_config))))
    options.show(output, {"findings": [each._asdict() for each in found]}, findings.lines(found))
    raise typer.Exit(findings.exit_status(found))

"""`reprieve doctor`"""

from pathlib import Path
from typing import Annotated

import typer
import uvloop

from extender.cli import options
from extender.tools.doctor import findings


def doctor(
    kubeconfig: options.Kubeconfig = None,
    lease: options.Lease = None,
    url: Annotated[str | None, typer.Option(help="Check this server, in place of the sidecars.")] = None,
    policy: Annotated[
        Path | None,
        typer.Option(help="The policy file, where no ConfigMap holds it. Its plugins are not run."),
    ] = None,
    scheduler_config: Annotated[
        Path | None, typer.Option(help="The scheduler's config, where no ConfigMap holds it.")
    ] = None,
    user: Annotated[
        str | None, typer.Option(help="The extender's user name, where its pod does not show it.")
    ] = None,
    output: options.OutputFormat = options.Output.TEXT,
) -> None:
    """Check the live wiring, and say how to mend what is wrong. It changes nothing.

    Exit status: 0 if all is well, 1 for an error, 3 for warnings or checks that could not be made.
    """
    from extender.kube.documents import naming
    from extender.tools.doctor.examine import Given, examine
    from extender.tools.scheduler_config.config import read
    from extender.tools.sidecar.files import Mounted
    from extender.tools.sidecar.session import opened

    def local(path: Path | None) -> Mounted | None:
        if path is None:
            return None
        with naming(path):
            return Mounted(read(path), str(path))

    async def run(given: Given) -> list[findings.Finding]:
        async with opened(kubeconfig) as session:
            return await examine(session, given)

    lease, url = options.checked_lease(lease), url and options.checked_url(url)
    with options.exiting_on_bad_input():
        found = uvloop.run(run(Given(lease, url, user, local(policy), local(scheduler_config))))
    options.show(output, {"findings": [each._asdict() for each in found]}, findings.lines(found))
    raise typer.Exit(findings.exit_status(found))

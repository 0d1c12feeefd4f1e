"""An installed chart's pod, run as processes from what is on the API server."""

from contextlib import suppress

from tests.e2e import containers


def template_of(release):
    return release.get("deployment", release.name)["spec"]["template"]


def mount(release, folder):
    """Bring the pod's ConfigMaps to the disk. Returns each volume's path."""
    volumes = [each for each in template_of(release)["spec"]["volumes"] if "configMap" in each]
    for each in volumes:
        containers.project(folder / each["name"], release.get("configmap", each["configMap"]["name"])["data"])
    return {each["name"]: folder / each["name"] for each in volumes}


def replica(release, folder, name="pod", is_endpoint=False):
    """is_endpoint: it gets the calls to the webhook's Service, which only one can."""
    spec = template_of(release)["spec"]
    token = release.kubeconfig(spec["serviceAccountName"])
    address = release.get("service", release.name)["spec"]["clusterIP"] if is_endpoint else None
    return containers.Pod(folder / name, spec, mount(release, folder), token, address).started()


def leader(release):
    where, name = template_of(release)["metadata"]["annotations"]["kube-reprieve/lease"].split("/")
    with suppress(RuntimeError):
        return release.get("lease", name, f"--namespace={where}")["spec"].get("holderIdentity")
    return None

"""The real scheduler as the oracle for which volumes count towards a node's attach limit."""

from extender.kube.incoming import read_incoming
from extender.model.fit.filters import failures
from loadtests.rig.control_plane import STOCK_CONFIG
from tests import build
from tests.build import HOST, attachment, claim, csi_node, node, pod, volume

# By node: the driver, and the source of an in-tree volume with a given name.
IN_TREE = {
    "ebs": ("ebs.csi.aws.com", lambda name: {"awsElasticBlockStore": {"volumeID": f"vol-{name}"}}),
    "gce": ("pd.csi.storage.gke.io", lambda name: {"gcePersistentDisk": {"pdName": name}}),
    "file": ("file.csi.azure.com", lambda name: {"azureFile": {"secretName": "s", "shareName": name}}),
    "vsphere": ("csi.vsphere.vmware.com", lambda name: {"vsphereVolume": {"volumePath": name}}),
}


def in_line(on, name):
    return [{"name": "disk", **IN_TREE[on][1](name)}]


def test_the_model_passes_the_pods_that_the_scheduler_binds(plane, start):
    objects = [
        *map(node, ("over", "detaching", *IN_TREE)),
        *(each for name in ("one", "two", "new") for each in volume(name, mode="ReadWriteMany")),
        csi_node("over", 1),
        pod("holder", "over", volumes=claim("one", "two")),
        csi_node("detaching", 1, "ebs.csi.aws.com"),
        *volume("old", awsElasticBlockStore={"volumeID": "vol-old"}),
        attachment("old", "detaching"),
        *(csi_node(name, 1, driver) for name, (driver, _) in IN_TREE.items()),
        *(pod(f"on-{name}", name, volumes=in_line(name, "first")) for name in IN_TREE),
    ]
    plane.api.create(*objects)
    start(plane.scheduler(STOCK_CONFIG))
    cases = [
        ("over", claim("one"), True),
        ("over", claim("new"), False),
        ("detaching", in_line("ebs", "second"), True),
        *((name, in_line(name, "second"), name in ("file", "vsphere")) for name in IN_TREE),
    ]
    for i, (name, volumes, passes) in enumerate(cases):
        new = pod(f"p{i}", volumes=volumes, nodeSelector={HOST: name})
        plane.api.create(new)
        is_bound = bool(plane.api.wait_until_tried(new)["spec"].get("nodeName"))
        is_passed = not failures(build.cluster(*objects), read_incoming(new), [name])[name]
        assert is_passed == is_bound == passes, (name, volumes)

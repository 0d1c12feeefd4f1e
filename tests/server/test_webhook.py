"""The admission webhook and its certificate. tests/e2e/test_routing.py has them with the real API server."""

import asyncio
import base64
import copy
import io
import json
import ssl

import pytest
from cryptography import x509

from extender.server.routing import certificates, webhook
from extender.server.routing.webhook import Webhook, WebhookOptions
from extender.sources.api import ApiError
from tests import build
from tests.build import pod
from tests.server.support import metric

DAY = 86_400


class Objects:
    """Stands for the API, with the Lease and the MutatingWebhookConfiguration."""

    def __init__(self):
        self.lease, self.renewals, self.is_down = {"holderIdentity": "a"}, 0, False
        self.configuration = {"metadata": {"resourceVersion": "1"}, "webhooks": [{"clientConfig": {}}]}
        self.config = self.configuration["webhooks"][0]["clientConfig"]

    def renew(self):
        self.renewals += 1
        self.lease["renewTime"] = str(self.renewals)

    def trusted(self):
        return x509.load_pem_x509_certificates(base64.b64decode(self.config["caBundle"]))

    async def get(self, _):
        return {"spec": dict(self.lease)}

    async def send(self, method, _, patch=None):
        if self.is_down:
            raise ApiError(403, "forbidden")
        if method == "PATCH":
            self.config["caBundle"] = patch[1]["value"]
        return copy.deepcopy(self.configuration)


@pytest.fixture
def objects():
    return Objects()


@pytest.fixture
async def new_webhook(serve, objects):
    client = await serve(build.cluster(), periodic=False)

    def new_webhook():
        made = Webhook(client.service, objects, WebhookOptions("", 0, "own", "reprieve"), "ours")
        made.client = client
        return made

    return new_webhook


@pytest.fixture
async def hook(new_webhook, aiohttp_client, objects):
    made = new_webhook()
    made.http = await aiohttp_client(made.app())
    await look(made, objects, 2)
    return made


async def look(hook, objects, times=1):
    for _ in range(times):
        objects.renew()
        await hook.look()


async def routes(hook, operation="CREATE", **fields):
    raw = pod("p", **fields)
    request = {"uid": "u", "operation": operation, "namespace": raw["metadata"]["namespace"], "object": raw}
    body = io.BytesIO(json.dumps({"request": request}).encode())
    response = (await (await hook.http.post("/route", data=body)).json())["response"]
    assert (response["uid"], response["allowed"]) == ("u", True)
    if "patch" in response:
        patch = json.loads(base64.b64decode(response["patch"]))
        assert patch == [{"op": "add", "path": "/spec/schedulerName", "value": "ours"}]
    return "patch" in response


async def is_served(hook, objects, clock):
    """True if a client that trusts the caBundle accepts the certificate in use."""
    client = ssl.create_default_context(cadata=base64.b64decode(objects.config["caBundle"]).decode())
    client.verify_flags = ssl.VerifyFlags(0x200000)  # no check of the time, which is the test's own
    async with await asyncio.start_server(
        lambda _, writer: writer.close(), "127.0.0.1", 0, ssl=hook.certificates.context
    ) as server:
        address = server.sockets[0].getsockname()
        _, writer = await asyncio.open_connection(*address, ssl=client, server_hostname="reprieve.own.svc")
        served = x509.load_der_x509_certificate(writer.get_extra_info("ssl_object").getpeercert(True))
        writer.close()
    return served.not_valid_before_utc.timestamp() < clock.wall() < served.not_valid_after_utc.timestamp()


async def test_it_changes_only_new_unplaced_pods_of_the_default_scheduler(hook):
    assert await routes(hook, schedulerName="default-scheduler")
    assert await routes(hook, args="\0" * 3 * 2**20)  # JSON takes six bytes for each
    for fields in (
        {"schedulerName": "volcano"},
        {"on": "n1"},
        {"namespace": "kube-system"},
        {"namespace": "own"},
        {"operation": "UPDATE"},
    ):
        assert not await routes(hook, **fields), fields
    assert await metric(hook.client, "reprieve_routed_pods_total") == 2


async def test_a_lease_that_was_left_behind_starts_no_routing(new_webhook, aiohttp_client, objects):
    objects.renew()
    hook = new_webhook()
    hook.http = await aiohttp_client(hook.app())
    for _ in range(3):
        await hook.look()
    assert not await routes(hook)


@pytest.mark.parametrize("fault", ["no renewal", "no holder", "not ready"])
async def test_routing_outlasts_a_failover_and_ends_with_the_scheduler(hook, objects, clock, fault):
    async def after(seconds):
        clock.advance(seconds)
        await (hook.look() if fault == "no renewal" else look(hook, objects))
        return await routes(hook), await metric(hook.client, "reprieve_routing_down")

    objects.lease["holderIdentity"] = "" if fault == "no holder" else "a"
    hook.client.service.started = fault != "not ready"
    assert await after(17) == (True, 0)
    assert await after(webhook.GIVE_UP_AFTER) == (False, 1)

    objects.lease["holderIdentity"], hook.client.service.started = "b", True
    await look(hook, objects)
    assert await routes(hook)


@pytest.mark.parametrize("body", [b"", b"[]", b'{"request": {"uid": 1}}', b'{"a":' * 100_000])
async def test_another_body_is_refused(hook, body):
    assert (await hook.http.post("/route", data=body)).status == 400


async def test_the_certificate_is_renewed_without_a_gap(hook, objects, clock):
    first = objects.trusted()
    for _ in range(20):
        clock.advance(5 * DAY)
        for _ in range(2):
            await hook.look()
            assert await is_served(hook, objects, clock)
    assert first[0] not in objects.trusted()
    assert len(objects.trusted()) <= 3


async def test_while_a_new_one_cannot_be_added_the_old_one_is_served(hook, objects, clock, caplog):
    objects.is_down = True
    clock.advance(20 * DAY)
    await look(hook, objects, 3)
    assert await is_served(hook, objects, clock)
    assert caplog.text.count("cannot keep the webhook's certificate trusted") == 1


@pytest.mark.parametrize("wiped", ["", "Cg=="])
async def test_a_bundle_that_was_wiped_is_filled_again(hook, objects, clock, wiped):
    objects.config["caBundle"] = wiped
    await hook.look()
    assert await is_served(hook, objects, clock)


async def test_restarts_of_another_replica_neither_grow_the_bundle_nor_shut_this_one_out(
    hook, new_webhook, objects, clock
):
    for _ in range(2 * certificates.MAX_TRUSTED):
        await new_webhook().look()
        await hook.look()
    assert len(objects.trusted()) == certificates.MAX_TRUSTED
    assert await is_served(hook, objects, clock)

import asyncio

from prometheus_client.parser import text_string_to_metric_families

from tests.build import pod


async def preempt(client, offer, name="urgent", **fields):
    args = {"Pod": pod(name, **{"cpu": 4, "priority": 1000} | fields), "NodeNameToMetaVictims": offer}
    return (await (await client.post("/preempt", json=args)).json())["NodeNameToMetaVictims"]


async def metric(client, name, **labels):
    families = text_string_to_metric_families(await (await client.get("/metrics")).text())
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


async def until_metric(client, name, value, **labels):
    async with asyncio.timeout(20):
        while await metric(client, name, **labels) != value:  # noqa: ASYNC110 (there is no event to wait on)
            await asyncio.sleep(0.005)


async def decisions(client):
    return (await (await client.get("/decisions")).json())["decisions"]

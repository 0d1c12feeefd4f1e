"""Finding the API server and our credentials, and loading them again when they are refused."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from kubernetes_asyncio import client, config
from kubernetes_asyncio.client.rest import RESTClientObject

from extender.kube.schema import InputError

log = logging.getLogger(__name__)

_TOKEN = "BearerToken"


class Credentials:
    """Holds the Kubernetes client, with the address, token and certificates that it was last given."""

    client: client.ApiClient  # once they are loaded

    def __init__(self, kubeconfig: Path | None) -> None:
        self._kubeconfig, self._configuration = kubeconfig, client.Configuration()
        self._certificates: list[bytes] = []  # what the newest pool of connections was made with
        self._pools: list[RESTClientObject] = []  # older ones may still carry watches

    async def load(self) -> None:
        """Read the service account or the kubeconfig. Raises InputError."""
        files = str(self._kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
        try:
            await self._configure(files)
            self._connect()
        except Exception as error:  # the loader lets through whatever a malformed file causes
            cause = "it is not a kubeconfig" if isinstance(error, TypeError | AttributeError) else error
            source = files if self._kubeconfig else f"a service account or {files}"
            raise InputError(f"cannot use {source}: {cause}") from None

    async def renew(self) -> None:
        try:
            await self.load()
        except InputError as error:
            log.warning("keeping the old credentials: %s", error)

    async def close(self) -> None:
        for pool in self._pools:
            await pool.close()

    async def _configure(self, files: str) -> None:
        settings = self._configuration
        if self._kubeconfig is None:
            # It fails outside a pod, and in one without a token, as static pods are.
            with suppress(config.ConfigException):
                config.load_incluster_config(settings)  # it also re-reads the token every minute
                return
        if not any(Path(each).expanduser().exists() for each in files.split(os.pathsep)):  # noqa: ASYNC240
            raise FileNotFoundError("there is no such file; give one with --kubeconfig")
        await config.load_kube_config(files, client_configuration=settings, persist_config=False)
        if _TOKEN in settings.api_key:  # a tokenFile often ends in a newline, which no header can hold
            settings.api_key[_TOKEN] = settings.api_key[_TOKEN].strip()

    def _connect(self) -> None:
        """A token goes with each request, but certificates belong to a pool of connections."""
        settings = self._configuration
        paths = filter(None, (settings.ssl_ca_cert, settings.cert_file, settings.key_file))
        certificates = [Path(path).read_bytes() for path in paths]
        if not self._pools:
            self.client = client.ApiClient(settings)
        elif certificates != self._certificates:
            self.client.rest_client = RESTClientObject(settings)
        else:
            return
        self._certificates = certificates
        self._pools.append(self.client.rest_client)

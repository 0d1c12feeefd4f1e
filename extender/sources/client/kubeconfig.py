"""Reading and merging kubeconfig files, by the rules of client-go's clientcmd."""

import base64
import logging
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from extender.kube.documents import naming
from extender.kube.schema import InputError, quote, validate
from extender.kube.streams import documents

log = logging.getLogger(__name__)

T = TypeVar("T")


class Section(BaseModel):
    """A part of a kubeconfig. As in Go, null and an empty string mean absent."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, value: object) -> object:
        if isinstance(value, dict):
            return {key: each for key, each in value.items() if each not in (None, "")}
        return value


class Named(Section, Generic[T]):
    """An item of one of the lists that are really maps."""

    name: str = ""
    value: T | None = Field(
        default=None, validation_alias=AliasChoices("cluster", "user", "context", "extension", "value")
    )


class Entry(Section):
    """A cluster or a user. Its paths are relative to the file that it came from."""

    _folder: Path = Path()

    def path(self, name: str) -> Path:
        return self._folder / name

    def pem(self, key: str, file: str, data: str) -> bytes:
        if file and data:
            raise InputError(f"{key} and {key}-data are both set")
        try:
            return self.path(file).read_bytes() if file else base64.b64decode(data)
        except OSError as error:  # the name is not shown: it may be a key, pasted into the wrong field
            raise InputError(f"the file of {key}: {error.strerror}") from None
        except ValueError:
            raise InputError(f"{key}-data is not base64") from None

    def certificates(self, key: str, file: str, data: str) -> str:
        """Read a CA. The check is here, since a later error from OpenSSL would not say which field is bad."""
        pem = self.pem(key, file, data)
        text = pem.decode("ascii", errors="ignore")  # Python takes only ASCII, and a comment may not be
        try:
            if pem:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
        except (ssl.SSLError, ValueError):
            raise InputError(f"the {key} is not a PEM certificate") from None
        return text


class Cluster(Entry):
    """Where the API server is, and how to know it."""

    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Named[Any]] = Field(default_factory=list)

    def authority(self) -> bytes:
        key = "certificate-authority"
        return self.certificates(key, self.certificate_authority, self.certificate_authority_data).encode()


class Exec(Section):
    """A program that prints credentials."""

    api_version: str = Field(default="", alias="apiVersion")
    command: str = ""
    args: list[str] = Field(default_factory=list)
    env: list[Named[str]] = Field(default_factory=list)
    install_hint: str = Field(default="", alias="installHint")
    provide_cluster_info: bool = Field(default=False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = Field(
        default="IfAvailable", alias="interactiveMode"
    )


class AuthProvider(Section):
    """What exec plugins replaced."""

    name: str = ""
    config: dict[str, str | None] = Field(default_factory=dict)


class User(Entry):
    """Who we are, and whom we act as."""

    token: str = ""
    token_file: str = Field(default="", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = Field(default="", alias="as")
    as_uid: str = ""
    as_groups: list[str] = Field(default_factory=list)
    as_user_extra: dict[str, list[str]] = Field(default_factory=dict)

    def certificate(self) -> bytes:
        return self.pem("client-certificate", self.client_certificate, self.client_certificate_data)

    def key(self) -> bytes:
        return self.pem("client-key", self.client_key, self.client_key_data)


class Context(Section):
    """The names of a cluster and a user."""

    cluster: str = ""
    user: str = ""


class Config(Section):
    """One file."""

    kind: Literal["Config"] = "Config"
    current_context: str = ""
    contexts: list[Named[Context]] = Field(default_factory=list)
    clusters: list[Named[Cluster]] = Field(default_factory=list)
    users: list[Named[User]] = Field(default_factory=list)


class Target(NamedTuple):
    """A context, with what its names stand for."""

    context: Context
    cluster: Cluster
    user: User


def read(files: Sequence[Path], context: Context | None = None) -> Target:
    """Look up a context's cluster and user; by default the current one's. Raises InputError.

    Missing files are skipped. The first file to set current-context, or to define a name, wins.
    """
    configs = [_config(file) for file in files if file.exists()]
    if not configs:
        raise InputError("there is no such file; give one with --kubeconfig")
    if context is None:
        current = next((each.current_context for each in configs if each.current_context), None)
        if current is None:
            raise InputError("current-context is not set; set it with `kubectl config use-context`")
        context = _first("context", current, [each.contexts for each in configs]) or Context()
    elif not any(each.value == context for config in configs for each in config.contexts):
        # The user's name may now stand for another cluster's token.
        raise InputError(f"no context joins the cluster {quote(context.cluster)} to its user any more")
    cluster = _first("cluster", context.cluster, [each.clusters for each in configs])
    user = _first("user", context.user, [each.users for each in configs]) if context.user else None
    return Target(context, cluster or Cluster(), user or User())


def _config(file: Path) -> Config:
    with naming(file):
        found = documents(file.read_bytes(), lambda warning: log.warning("%s: %s", file, warning))
        first = next(iter(found), None)
        if not isinstance(first, dict | None):
            raise InputError("it is not a kubeconfig")
        config = validate(TypeAdapter(Config), first or {})
    for entry in [each.value for each in config.clusters] + [each.value for each in config.users]:
        if entry:
            entry._folder = file.absolute().parent
    return config


def _first(what: str, name: str, lists: list[list[Named[T]]]) -> T | None:
    for items in lists:
        found = [each.value for each in items if each.name == name]
        if len(found) > 1:
            raise InputError(f"one file defines the {what} {quote(name)} twice")
        if found:
            return found[0]
    raise InputError(f"there is no {what} {quote(name)}")

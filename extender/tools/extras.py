"""The packages that only some tools need. They are extras, so that the sidecar's image goes without them."""

from importlib.util import find_spec

from extender.kube.schema import InputError

_TOOLS = ("jinja2", "joblib", "matplotlib", "ruamel")
# The modules that each extra in pyproject.toml installs.
MODULES = {"tools": _TOOLS, "loadtest": (*_TOOLS, "gevent", "locust")}


class MissingExtraError(InputError, ImportError):
    """A command prints it as it does any InputError. To a Python caller it is also an ImportError."""


def require(extra: str) -> None:
    """Raise MissingExtraError unless the extra is installed. Call it before importing the extra's modules."""
    missing = [module for module in MODULES[extra] if not find_spec(module)]
    if missing:
        raise MissingExtraError(
            f"this needs the extra [{extra}], for {', '.join(missing)}. "
            f"Run pip install '.[{extra}]' in a checkout, or pip install 'kube-reprieve[{extra}] @ git+URL'"
        )

"""The pod templates of a kind whose controller we do not know, and whether they can be taken as written."""

import re
from collections.abc import Iterator

from extender.kube.schema import InputError, printable, quote
from extender.tools.explain.template import Field, Made

# In a key's name, these suggest that the controller sizes or places the pod by it.
_SHAPES_A_POD = re.compile(
    r"cpu|gpu|memory|cores$|^core(request|limit)|nodeselector|affinity|tolerations|topologyspread"
    r"|priorityclass|schedulername",
    re.IGNORECASE,
)
_IS_FOR_AUTOSCALING = re.compile("utilization", re.IGNORECASE)
_SIZES_NO_POD = ("name", "replicas", "selector", "metadata", "labels", "annotations", "volumeClaimTemplates")
_ADVICE = "Explain one of its pending pods, or a Pod that states it all"


def _is_template(field: Field) -> bool:
    return isinstance(field.at("spec", "containers").value, list)


def templates(field: Field) -> Iterator[Field]:
    """A pod template is known by its shape."""
    if _is_template(field):
        yield field
    else:
        for child in field.children():
            yield from templates(child)


def _settings(field: Field) -> Iterator[Field]:
    """Yield each value that is set outside the templates, and that could change a pod."""
    if _is_template(field) or field.keys[-1] in _SIZES_NO_POD:
        return
    if not isinstance(field.value, dict | list) and field.value is not None:
        yield field
    for child in field.children():
        yield from _settings(child)


def as_written(template: Field) -> Made:
    """Raises InputError if there is a sign that the template is only part of the pod."""
    if not re.fullmatch("[A-Za-z0-9-]+", template.kind):
        raise InputError(f"{quote(template.kind)} is not a kind: use only A-Z, a-z, 0-9 and -")
    settings = list(_settings(template.root.at("spec")))
    for each in settings:
        names = [key for key in each.keys if isinstance(key, str) and not _IS_FOR_AUTOSCALING.search(key)]
        if any(map(_SHAPES_A_POD.search, names)):
            raise InputError(
                f"{printable(each.where)} is outside its pod template, and what this kind's controller does "
                f"with it is unknown. {_ADVICE}"
            )
    spec = template.at("spec")
    if settings and not any(each.at("resources").value for each in (spec, *spec.at("containers").children())):
        raise InputError(
            "its pod template states no resources, and this kind's controller may take them from another "
            f"field, such as {printable(settings[0].where)}. {_ADVICE}"
        )
    note = (
        f"This is the pod template as written. What the controller of a {template.kind} adds to it, and how "
        "many pods it makes, is unknown."
    )
    return Made(notes=(note,))

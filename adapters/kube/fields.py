"""Tells our fields of a stored object from the server's defaults and from other people's edits."""

from adapters.core.model import INSTALLATION_LABEL, OWNER_LABEL
from adapters.core.neighbours import Origin
from adapters.kube.resource import Json

MANAGER = "svcmirror"

# Other tools may add labels, annotations and status to our objects. That is not an edit.
_SHARED = ("f:metadata", "f:status")


def is_within(wanted: object, stored: object) -> bool:
    """Whether `stored` says all that `wanted` does. The server adds defaults and drops empties."""
    if wanted == stored or wanted is None:
        return True
    if isinstance(wanted, dict) and isinstance(stored, dict | None):
        return all(is_within(value, (stored or {}).get(key)) for key, value in wanted.items())
    if isinstance(wanted, list | tuple) and isinstance(stored, list):
        return len(wanted) == len(stored) and all(map(is_within, wanted, stored))
    return stored is None and not wanted


def with_owners_of(wanted: Json, stored: Json) -> Json:
    """`stored` without the owners that others have added, which an apply leaves in place."""
    if not (owners := stored["metadata"].get("ownerReferences")):
        return stored
    uids = {owner["uid"] for owner in wanted["metadata"].get("ownerReferences") or ()}
    ours = [owner for owner in owners if owner["uid"] in uids]
    return stored | {"metadata": stored["metadata"] | {"ownerReferences": ours}}


def origin_of(stored: Json) -> Origin | None:
    """The svcmirror whose mark the object bears."""
    labels = stored["metadata"].get("labels") or {}
    owner = labels.get(OWNER_LABEL)
    return Origin(owner, labels.get(INSTALLATION_LABEL, "")) if owner else None


def was_edited(stored: Json) -> bool:
    """Whether somebody else set a field of the body. A default belongs to nobody."""
    return any(_edits_in(entry) for entry in stored["metadata"].get("managedFields") or ())


def reclaimed(stored: Json) -> list[Json]:
    """`managedFields` with others' edits assigned to us, so that our next apply removes them."""
    ours: Json = {}
    others = []
    for entry in stored["metadata"]["managedFields"]:
        fields = entry.get("fieldsV1") or {}
        taken = fields if _is_ours(entry) else _edits_in(entry)
        ours = _union(ours, taken)
        if left := {key: value for key, value in fields.items() if key not in taken}:
            others.append({**entry, "fieldsV1": left})
    applied = {"manager": MANAGER, "operation": "Apply", "apiVersion": stored["apiVersion"]}
    return [{**applied, "fieldsType": "FieldsV1", "fieldsV1": ours}, *others]


def _is_ours(entry: Json) -> bool:
    return entry.get("manager") == MANAGER and entry.get("operation") == "Apply"


def _edits_in(entry: Json) -> Json:
    if _is_ours(entry) or entry.get("subresource"):
        return {}
    return {
        key: value for key, value in (entry.get("fieldsV1") or {}).items() if key not in _SHARED
    }


def _union(left: Json, right: Json) -> Json:
    return left | {key: _union(left.get(key, {}), value) for key, value in right.items()}

"""What the models of all kinds share."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from app.model.names import label_key_mistake, label_value_mistake
from app.model.quantity import parse_quantity
from app.model.times import parse_time

MOST_ITEMS = 1000
MOST_ANNOTATION_BYTES = 256 * 1024


class Model(BaseModel):
    """A docstring under a field is its description in OpenAPI, and so in `kubectl explain`."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", strict=True, use_attribute_docstrings=True
    )


def mistake(
    why: str, *, value: object, reason: str = "FieldValueInvalid", at: str = "", malformed: bool = False
) -> PydanticCustomError:
    """An error for a validator to raise. `at` extends the field's path, as in "[2]".

    `malformed` marks a value that Kubernetes could not even decode, which in a built-in kind is a 400.
    """
    context = {"why": why, "value": value, "reason": reason, "at": at, "malformed": malformed}
    return PydanticCustomError("berth", "{why}", context)


def checked(find_mistake: Callable[[str], str | None]) -> AfterValidator:
    def check(text: str) -> str:
        if why := find_mistake(text):
            raise mistake(why, value=text)
        return text

    return AfterValidator(check)


def keyed_by(*keys: str) -> Any:
    """Marks a list as a map: server-side apply merges it by these keys. Pair it with `unique`."""
    return Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [*keys]})


def unique(*attributes: str) -> AfterValidator:
    def check(items: Sequence[Model]) -> Sequence[Model]:
        seen = set()
        for index, item in enumerate(items):
            key = tuple(getattr(item, attribute) for attribute in attributes)
            if key in seen:
                value = dict(zip(map(to_camel, attributes), key, strict=True))
                raise mistake("listed twice", value=value, reason="FieldValueDuplicate", at=f"[{index}]")
            seen.add(key)
        return items

    return AfterValidator(check)


def _time_mistake(text: str) -> str | None:
    try:
        if len(text) >= 20 and text[4] + text[7] + text[10] == "--T":
            parse_time(text)
            return None
    except ValueError:
        pass
    return "must be an RFC 3339 time such as 2030-01-31T12:00:00Z"


def _quantity(value: object) -> str | int:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise mistake("must be a quantity such as 2, 500m or 4Gi", value=value, malformed=True)
    try:
        parse_quantity(value)
    except ValueError as error:
        raise mistake(str(error), value=value, malformed=True) from None
    return value if isinstance(value, int) else str(value).strip()


@lru_cache(maxsize=4096)  # only valid labels are kept, and those are short
def _check_label(key: str, value: str) -> None:
    if why := label_key_mistake(key):
        raise mistake(why, value=key)
    if why := label_value_mistake(value):
        raise mistake(why, value=value)


def _labels(labels: dict[str, str]) -> dict[str, str]:
    for key, value in labels.items():
        _check_label(key, value)
    return labels


def _annotations(annotations: dict[str, str]) -> dict[str, str]:
    for key in annotations:
        if why := label_key_mistake(key.lower()):
            raise mistake(why, value=key)
    size = sum(len(key) + len(value.encode()) for key, value in annotations.items())
    if size > MOST_ANNOTATION_BYTES:
        raise mistake(
            f"may have at most {MOST_ANNOTATION_BYTES} bytes", value=size, reason="FieldValueTooLong"
        )
    return annotations


Short = Field(max_length=MOST_ITEMS)
Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Int64 = Annotated[int, Field(ge=-(2**63), le=2**63 - 1)]
Time = Annotated[str, checked(_time_mistake), WithJsonSchema({"type": "string", "format": "date-time"})]
LabelKey = Annotated[str, checked(label_key_mistake)]
INT_OR_STRING = WithJsonSchema(
    {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}
)
Quantity = Annotated[Any, PlainValidator(_quantity), INT_OR_STRING]
Resources = Annotated[dict[str, Quantity], Short]


class OwnerReference(Model):
    model_config = ConfigDict(json_schema_extra={"x-kubernetes-map-type": "atomic"})

    api_version: str
    """The owner's API version."""
    kind: str
    """The owner's kind."""
    name: str
    """The owner's name."""
    uid: str
    """The owner's uid."""
    controller: bool | None = None
    """True when the owner manages this object."""
    block_owner_deletion: bool | None = None
    """Kept for clients that set it."""


class ManagedFields(Model):
    manager: str = Field("", max_length=128)
    """Who set the fields."""
    operation: Literal["Apply", "Update"] | None = None
    """Apply for server-side apply, and Update for any other write."""
    api_version: str | None = None
    """The API version that the fields belong to."""
    time: Time | None = None
    """When the manager last changed anything."""
    fields_type: Literal["FieldsV1"] | None = None
    """The format of the fields."""
    fields_v1: dict[str, Any] | None = None
    """The fields, as a tree."""
    subresource: str | None = None
    """The subresource that the manager wrote to, if any."""


class Metadata(Model):
    """What every object has: its identity, labels and life cycle."""

    name: str | None = None
    """Unique among objects of this kind, within the namespace if it has one."""
    generate_name: str | None = None
    """A prefix from which the hub makes a name when none is given."""
    namespace: str | None = None
    """The namespace of a namespaced object."""
    uid: str | None = None
    """Set by the hub. Tells apart objects that had the same name at different times."""
    resource_version: str | None = None
    """Set by the hub: the position of the last change in the order of all writes."""
    generation: Int64 | None = None
    """Set by the hub. Grows when the spec changes."""
    creation_timestamp: Time | None = None
    """Set by the hub."""
    deletion_timestamp: Time | None = None
    """Set by the hub when a delete has to wait for finalizers."""
    deletion_grace_period_seconds: Int64 | None = None
    """Set by the hub along with deletionTimestamp. Always 0."""
    labels: Annotated[dict[str, str], Short, AfterValidator(_labels)] | None = None
    """Keys and values that selectors match."""
    annotations: Annotated[dict[str, str], Short, AfterValidator(_annotations)] | None = None
    """Notes for people and tools, up to 256 KiB in all."""
    owner_references: Annotated[list[OwnerReference], Short, keyed_by("uid")] | None = None
    """The objects that this one belongs to."""
    finalizers: Annotated[list[LabelKey], Short] | None = Field(
        None, json_schema_extra={"x-kubernetes-list-type": "set"}
    )
    """While any is left, a deleted object stays, with a deletionTimestamp."""
    managed_fields: Annotated[list[ManagedFields], Short] | None = None
    """Who owns which field. Kept from the first server-side apply on."""


class Resource(Model):
    api_version: str
    """The API group and version of this object."""
    kind: str
    """The kind of this object."""
    metadata: Metadata = Field(default_factory=Metadata)
    """The object's name, labels and life cycle."""


class Condition(Model):
    type: str = Field(min_length=1, max_length=316)
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    observed_generation: Int64 | None = None
    """The generation of the object that it was worked out for."""
    last_transition_time: Time
    """When the status last changed."""
    reason: str = Field(min_length=1, max_length=1024)
    """A stable word for programs."""
    message: str = Field(max_length=32768)
    """A sentence for people."""


Conditions = Annotated[list[Condition], Short, keyed_by("type"), unique("type")]


class ConditionsStatus(Model):
    conditions: Conditions | None = None
    """What the hub has observed about this object."""


class Expression(Model):
    key: str = Field(max_length=317)
    """The key to look at."""
    operator: str = Field(max_length=63)
    """In, NotIn, Exists or DoesNotExist. NotIn also matches when the key is missing."""
    values: Annotated[list[str], Field(max_length=10_000)] | None = None
    """At least one value for In and NotIn, and none for the other operators."""


class LabelSelector(Model):
    """Matches when all of its parts match, so an empty selector matches everything."""

    model_config = ConfigDict(json_schema_extra={"x-kubernetes-map-type": "atomic"})

    match_labels: Annotated[dict[str, str], Short] | None = None
    """Labels that must have exactly these values."""
    match_expressions: Annotated[list[Expression], Short] | None = None
    """Further requirements on labels."""

"""A field that is added to a dataclass and to its message needs no further code."""

from collections.abc import Mapping
from dataclasses import dataclass, field, make_dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import Enum
from functools import cached_property
from importlib.resources import files
from typing import Literal

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from stoprule.client import InvalidArgumentError
from stoprule.policies.core.presence import OMIT_DEFAULT
from stoprule.wire.codecs.converter import Converter

protoc = pytest.importorskip("grpc_tools.protoc")

PROTO = """
syntax = "proto3";
import "google/protobuf/duration.proto";
import "google/protobuf/timestamp.proto";

message Parcel {
  Shape shape = 1;
  string label = 2;
  optional int64 count = 3;
  Colour colour = 4;
  repeated Colour stripes = 5;
  repeated Circle holes = 6;
  map<string, Names> owners = 7;
  map<string, Shapes> contents = 8;
  google.protobuf.Timestamp sent = 9;
  google.protobuf.Duration delay = 10;
  oneof limit { int32 limit_number = 11; Limit limit_rule = 12; }
  optional double share = 13;
  string title = 14;
  int32 size = 15;
}
message Shape { oneof kind { Circle circle = 1; Point point = 2; } }
message Circle { optional double radius = 1; }
message Point {}
message Names { repeated string names = 1; }
message Shapes { map<string, Shape> shapes = 1; }
message Plain { int32 count = 1; }
enum Colour { COLOUR_UNSPECIFIED = 0; COLOUR_RED = 1; COLOUR_BLUE = 2; }
enum Limit { LIMIT_UNSPECIFIED = 0; LIMIT_ALL = 1; }
"""


class Colour(Enum):
    RED, BLUE = "r", "b"


@dataclass(frozen=True)
class Circle:
    radius: float


@dataclass(frozen=True)
class Point:
    pass


@dataclass(frozen=True)
class Parcel:
    shape: Circle | Point
    label: str = "plain"
    count: int = 1
    colour: Colour | None = None
    stripes: tuple[Colour, ...] = ()
    holes: tuple[Circle, ...] = ()
    owners: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    contents: Mapping[str, Mapping[str, Circle | Point]] = field(default_factory=dict)
    sent: datetime | None = None
    delay: timedelta | None = None
    limit: int | Literal["all"] = 1
    share: float = field(default=1.0, metadata=OMIT_DEFAULT)

    @property
    def title(self) -> str:
        return self.label.title()

    @cached_property
    def size(self) -> int:
        return len(self.holes)


FULL = Parcel(
    Circle(0.0),
    "fragile",
    0,
    Colour.BLUE,
    (Colour.RED, Colour.BLUE),
    (Circle(2.0), Circle(1.0)),
    {"z": ("b", "a"), "y": (), "x": ("c",)},
    {"top": {"one": Point(), "two": Circle(3.0)}, "bottom": {}},
    datetime(2030, 1, 2, 3, 4, 5, 6, tzinfo=UTC),
    timedelta(0),
    "all",
    0.0,
)


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proto")
    (folder / "parcel.proto").write_text(PROTO)
    includes = f"-I{folder}", f"-I{files('grpc_tools') / '_proto'}"
    assert protoc.main(["", *includes, f"-o{folder / 'set'}", "parcel.proto"]) == 0
    [file] = descriptor_pb2.FileDescriptorSet.FromString((folder / "set").read_bytes()).file
    descriptors = descriptor_pool.Default().AddSerializedFile(file.SerializeToString()).message_types_by_name
    return {name: message_factory.GetMessageClass(descriptor) for name, descriptor in descriptors.items()}


@pytest.fixture
def parcels(messages):
    return Converter(Parcel, messages["Parcel"])


@pytest.mark.parametrize("parcel", [FULL, replace(FULL, limit=0), Parcel(Point())])
def test_every_kind_of_field_comes_back_as_it_was(parcels, messages, parcel):
    sent = messages["Parcel"].FromString(parcels.to_proto(parcel).SerializeToString())
    assert parcels.from_proto(sent) == parcel


def test_what_is_unset_takes_its_default(parcels, messages):
    assert parcels.from_proto(messages["Parcel"](shape={"point": {}})) == Parcel(Point())
    assert not parcels.to_proto(Parcel(Point())).HasField("share")


def test_a_map_is_read_in_the_order_of_its_keys(parcels):
    assert list(parcels.from_proto(parcels.to_proto(FULL)).owners) == ["x", "y", "z"]


def test_a_property_is_written_and_not_read(parcels):
    message = parcels.to_proto(FULL)
    assert (message.title, message.size) == ("Fragile", 2)
    message.title = "Other"
    assert parcels.from_proto(message).title == "Fragile"


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"shape": None}, "shape: is required: set one of circle, point"),
        ({"shape": {"circle": {}}}, "shape.radius: is required"),
        ({"colour": 9}, "colour: 9 is not a value that this release knows; upgrade stoprule"),
        ({"limit_rule": 0}, "limit_rule: must not be unspecified"),
        ({"sent": {"seconds": 2**62}}, "sent: "),
        ({"contents": {"top": {"shapes": {"one": {"circle": {}}}}}}, "contents['top']['one'].radius: is required"),
    ],
)
def test_an_error_names_its_field(parcels, messages, given, error):
    with pytest.raises(InvalidArgumentError) as caught:
        parcels.from_proto(messages["Parcel"](**{"shape": {"point": {}}} | given))
    assert str(caught.value).startswith(error)


@pytest.mark.parametrize(
    ("declared", "error"),
    [
        ([], "Record has no field or property for Plain.count"),
        ([("count", int), ("other", int)], "Plain has no field for Record.other"),
        ([("count", str)], "Plain.count cannot hold"),
        ([("count", int, 1)], "Plain.count must be `optional`"),
        ([("count", int | None)], "Plain.count must be `optional`"),
    ],
)
def test_a_dataclass_that_does_not_fit_its_message_is_refused_at_once(messages, declared, error):
    with pytest.raises(TypeError, match=error):
        Converter(make_dataclass("Record", declared), messages["Plain"])

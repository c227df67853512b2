"""The address space. A node is built when a client first asks for it.

A fleet has tens of thousands of points, and a client uses few of them. Built beforehand, they
would take more memory than all the rest of the gateway.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import Any

from asyncua import ua
from asyncua.server.address_space import AttributeValue, NodeData

from fermwatch.gateway.opcua.units import engineering_units
from fermwatch.gateway.point import Point, Quality

UNITS = "EngineeringUnits"
ROOT = ""  # the path of the standard Objects folder
STATUS_CODES = {
    Quality.NORMAL: ua.StatusCodes.Good,
    Quality.MAINTENANCE_REQUIRED: ua.StatusCodes.UncertainSensorNotAccurate,
    Quality.OFF_SPEC: ua.StatusCodes.Uncertain,
    Quality.FAILURE: ua.StatusCodes.BadDeviceFailure,
    Quality.CHECK_FUNCTION: ua.StatusCodes.BadOutOfService,
    Quality.UNKNOWN: ua.StatusCodes.BadNoData,
    Quality.WAITING: ua.StatusCodes.BadWaitingForInitialData,
    Quality.STALE: ua.StatusCodes.BadNoCommunication,
    Quality.OFFLINE: ua.StatusCodes.BadNoCommunication,
    Quality.NO_BROKER: ua.StatusCodes.BadCommunicationError,
    Quality.GONE: ua.StatusCodes.BadConfigurationError,
}
TYPES = {float: ua.VariantType.Double, bool: ua.VariantType.Boolean, str: ua.VariantType.String}
Attribute, Standard = ua.AttributeIds, ua.ObjectIds


def data_value(point: Point) -> ua.DataValue:
    now, code = datetime.now(UTC), STATUS_CODES[point.quality]
    if point.value is None and point.quality is Quality.OFF_SPEC:
        code = ua.StatusCodes.BadOutOfRange
    # The source time of a bad status is when it was recognised: OPC 10000-4, on DataValue.
    dated = point.time is not None and point.quality.current
    return ua.DataValue(
        ua.Variant() if point.value is None else ua.Variant(point.value, TYPES[point.kind]),
        ua.StatusCode(code),
        SourceTimestamp=datetime.fromtimestamp(point.time or 0, UTC) if dated else now,
        ServerTimestamp=now,
    )


def units_value(point: Point) -> ua.DataValue:
    return ua.DataValue(ua.Variant(engineering_units(point.unit)))


class Variable(AttributeValue):
    """A node's value. It is worked out when a client first needs it, and not at each change."""

    def __init__(self, point: Point, convert: Callable[[Point], ua.DataValue]) -> None:
        super().__init__(None)
        self._point, self._convert, self.value_callback = point, convert, self.read

    def put(self, point: Point) -> "Variable":
        self._point, self.value = point, None
        return self

    def read(self, *_: object) -> ua.DataValue:
        if self.value is None:
            self.value = self._convert(self._point)
        return self.value


class Tree(dict[ua.NodeId, NodeData]):
    """Takes the place of the dictionary in which asyncua keeps its nodes.

    A point that is gone keeps its node, with a bad status, so that a subscription outlasts it.
    """

    def __init__(self, standard: dict[ua.NodeId, NodeData], namespace: int) -> None:
        super().__init__(standard)
        self._namespace = namespace
        self._points: dict[str, Point] = {}
        self._children: dict[str, list[str]] = {}  # their names, by the path of the parent
        self._built = {ROOT: self[ua.NodeId(Standard.ObjectsFolder)]}
        self._variables: dict[str, Variable] = {}  # of the nodes that are built

    def put(self, point: Point) -> list[Variable]:
        """Gives the variables that have changed, for the sake of their subscribers."""
        path = point.path
        old, self._points[path] = self._points.get(path), point
        if old is None:
            self._link(path)
        if point.unit and not (old and old.unit):
            self._link(f"{path}/{UNITS}")
        changed = [path, f"{path}/{UNITS}"] if old and old.unit != point.unit else [path]
        return [self._variables[each].put(point) for each in changed if each in self._variables]

    def __missing__(self, nodeid: ua.NodeId) -> NodeData:
        name = nodeid.Identifier
        if nodeid.NamespaceIndex != self._namespace or not isinstance(name, str) or "/" in name:
            raise KeyError(nodeid)
        path = name.replace(".", "/")
        parent, _, last = path.rpartition("/")
        if path.startswith("/") or last not in self._children.get(parent, ()):
            raise KeyError(nodeid)
        node = self._built[path] = self._build(path)
        self[node.nodeid] = node
        return node

    def get(self, nodeid: ua.NodeId, default: Any = None) -> Any:
        try:
            return self[nodeid]
        except KeyError:
            return default

    def __contains__(self, nodeid: Any) -> bool:
        return self.get(nodeid) is not None

    def _link(self, path: str) -> None:
        parent, _, name = path.rpartition("/")
        if parent != ROOT and parent not in self._children:
            self._link(parent)
        siblings = self._children.setdefault(parent, [])
        if name not in siblings:
            siblings.append(name)
            if node := self._built.get(parent):
                node.references.append(self._reference(path, path))

    def _id(self, path: str) -> ua.NodeId:
        if path == ROOT:
            return _standard(Standard.ObjectsFolder)
        return ua.NodeId(path.replace("/", "."), self._namespace)

    def _role(self, path: str) -> tuple[int, int]:
        """The type of the reference from its parent, and its own type."""
        if path.endswith(f"/{UNITS}") and path.rpartition("/")[0] in self._points:
            return Standard.HasProperty, Standard.PropertyType
        if point := self._points.get(path):
            analog = point.kind is float
            kind = Standard.BaseAnalogType if analog else Standard.BaseDataVariableType
            return Standard.HasComponent, kind
        return Standard.Organizes, Standard.FolderType

    def _reference(self, target: str, child: str) -> ua.ReferenceDescription:
        """Over the link between `child` and its parent, to one of the two."""
        name, kind = target.rpartition("/")[2] or "Objects", self._role(target)[1]
        standard_name = target == ROOT or kind == Standard.PropertyType
        return ua.ReferenceDescription(
            ReferenceTypeId=_standard(self._role(child)[0]),
            IsForward=target == child,
            NodeId=self._id(target),
            BrowseName=ua.QualifiedName(name, 0 if standard_name else self._namespace),
            DisplayName=ua.LocalizedText(name),
            NodeClass=ua.NodeClass.Object if kind == Standard.FolderType else ua.NodeClass.Variable,
            TypeDefinition=_standard(kind),
        )

    def _build(self, path: str) -> NodeData:
        parent, itself = path.rpartition("/")[0], self._reference(path, path)
        kind = self._role(path)[1]
        node = NodeData(itself.NodeId)
        children = [f"{path}/{name}" for name in self._children.get(path, ())]
        node.references = [self._reference(child, child) for child in children]
        node.references += [self._reference(parent, path), _type_reference(kind)]
        if kind == Standard.FolderType:
            node.attributes = dict(_constant_attributes(None))
        elif kind == Standard.PropertyType:
            node.attributes = dict(_constant_attributes(Standard.EUInformation))
            self._variables[path] = Variable(self._points[parent], units_value)
        else:
            point = self._points[path]
            node.attributes = dict(_constant_attributes(TYPES[point.kind].value))
            self._variables[path] = Variable(point, data_value)
        if path in self._variables:
            node.attributes[Attribute.Value] = self._variables[path]
        node.attributes |= {
            Attribute.NodeId: _attribute(itself.NodeId, ua.VariantType.NodeId),
            Attribute.BrowseName: _attribute(itself.BrowseName, ua.VariantType.QualifiedName),
            Attribute.DisplayName: _attribute(itself.DisplayName, ua.VariantType.LocalizedText),
        }
        return node


def _attribute(value: object, kind: ua.VariantType) -> AttributeValue:
    return AttributeValue(ua.DataValue(ua.Variant(value, kind)))


@cache
def _standard(number: int) -> ua.NodeId:
    return ua.NodeId(number)


@cache
def _type_reference(kind: int) -> ua.ReferenceDescription:
    name, folder = ua.ObjectIdNames[kind], kind == Standard.FolderType
    return ua.ReferenceDescription(
        ReferenceTypeId=_standard(Standard.HasTypeDefinition),
        IsForward=True,
        NodeId=_standard(kind),
        BrowseName=ua.QualifiedName(name),
        DisplayName=ua.LocalizedText(name),
        NodeClass=ua.NodeClass.ObjectType if folder else ua.NodeClass.VariableType,
    )


@cache
def _constant_attributes(data_type: int | None) -> dict[ua.AttributeIds, AttributeValue]:
    """Those that all folders share, or all variables of one type. None can be written."""
    node_class = ua.NodeClass.Object if data_type is None else ua.NodeClass.Variable
    common = {
        Attribute.NodeClass: _attribute(node_class, ua.VariantType.Int32),
        Attribute.Description: _attribute(ua.LocalizedText(), ua.VariantType.LocalizedText),
        Attribute.WriteMask: _attribute(0, ua.VariantType.UInt32),
        Attribute.UserWriteMask: _attribute(0, ua.VariantType.UInt32),
    }
    if data_type is None:
        return common | {Attribute.EventNotifier: _attribute(0, ua.VariantType.Byte)}
    readable = _attribute(ua.AccessLevel.CurrentRead.mask, ua.VariantType.Byte)
    return common | {
        Attribute.DataType: _attribute(_standard(data_type), ua.VariantType.NodeId),
        Attribute.ValueRank: _attribute(ua.ValueRank.Scalar, ua.VariantType.Int32),
        Attribute.ArrayDimensions: _attribute([], ua.VariantType.UInt32),
        Attribute.AccessLevel: readable,
        Attribute.UserAccessLevel: readable,
        Attribute.MinimumSamplingInterval: _attribute(0.0, ua.VariantType.Double),
        Attribute.Historizing: _attribute(False, ua.VariantType.Boolean),
    }

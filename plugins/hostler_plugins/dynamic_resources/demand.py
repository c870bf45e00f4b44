"""What a pod's unallocated claims ask for, joined with their classes. Claims with equal specs share it."""

from collections.abc import Collection, Mapping, Sequence
from weakref import WeakKeyDictionary

import msgspec

from hostler import Features
from hostler.objects import DeviceClaim, DeviceClass, DeviceConstraint, ExactDeviceRequest
from hostler_plugins.dynamic_resources.capacity import amounts_taken
from hostler_plugins.dynamic_resources.pools import Model
from hostler_plugins.dynamic_resources.selectors import SelectorError, compiled

_MAX_CHOICES = 8


class Refusal(Exception):
    """Why claims cannot be allocated. `claim` is the position of the one to name before the reason."""

    def __init__(self, reason: str, claim: int | None = None) -> None:
        super().__init__(reason)
        self.reason, self.claim = reason, claim

    def message(self, claim_keys: Sequence[str]) -> str:
        return self.reason if self.claim is None else f"claim {claim_keys[self.claim]}{self.reason}"


class Terms(msgspec.Struct, frozen=True):
    """How an option would use a device that it selects: an amount of each capacity, if it bears the
    taints."""

    amounts: tuple[int, ...]
    tolerated: bool


class Option:
    """One way to meet a request: the request itself, or one of its ``firstAvailable``.

    `name` is what an allocation calls it, and `constraints` are those of its claim that bind it, numbered.
    """

    def __init__(
        self, claim: int, spec: DeviceClaim, name: str, request: ExactDeviceRequest, of_class: DeviceClass
    ) -> None:
        self.claim, self.name, self.request, self.device_class = claim, name, request, of_class
        self.spec, self.names = spec, {name, name.partition("/")[0]}
        self.wants_all = request.allocation_mode == "All"
        self.constraints: dict[int, DeviceConstraint] = {
            number: constraint
            for number, constraint in enumerate(spec.constraints)
            if not constraint.requests or not self.names.isdisjoint(constraint.requests)
        }
        if not self.wants_all and request.allocation_mode != "ExactCount":
            raise Refusal(f", request {name}: unsupported count mode {request.allocation_mode}", claim)
        if not self.wants_all and request.count < 1:
            raise Refusal(f", request {name}: the count must be greater than zero", claim)
        self._terms: WeakKeyDictionary[Model, Terms | None] = WeakKeyDictionary()
        self._selects(None)

    def terms(self, model: Model) -> Terms | None:
        """None if it does not select such a device. Raises `Refusal` if a selector fails."""
        try:
            return self._terms[model]
        except KeyError:
            terms, request, device = None, self.request, model.device
        if self._selects(model) and (amounts := amounts_taken(request.capacity.requests, device)) is not None:
            terms = Terms(amounts, not any(taint.blocks(request.tolerations) for taint in device.taints))
        self._terms[model] = terms
        return terms

    def _selects(self, model: Model | None) -> bool:
        """With no model, it only compiles the selectors."""
        for prefix, claim, selectors in (
            (f"class {self.device_class.name}", None, self.device_class.spec.selectors),
            ("", self.claim, self.request.selectors),
        ):
            for number, each in enumerate(selectors):
                try:
                    selector = compiled(each.cel.expression)
                    if model is not None and not selector.matches(model):
                        return False
                except SelectorError as error:
                    raise Refusal(f"{prefix}: selector #{number}: {error}", claim) from None
        return True


class Demand:
    """`requests` has the options of each request of each claim, in order. Raises `Refusal`."""

    def __init__(
        self, specs: Sequence[DeviceClaim], classes: Mapping[str, DeviceClass], features: Features
    ) -> None:
        self.skips_unsound_pools = features.has("DRAPoolValidation")
        self.waits_for_conditions = features.has("DRADeviceBindingConditions")
        self.may_share_twice = not features.has("DRADistinctDevicesPerRequest")
        """Whether one request may get several shares of one device."""
        self.requests: list[list[Option]] = []
        for claim, spec in enumerate(specs):
            for number, constraint in enumerate(spec.constraints):
                if bool(constraint.match_attribute) == bool(constraint.distinct_attribute):
                    raise Refusal(f", constraint #{number}: needs matchAttribute or distinctAttribute", claim)
            for request in spec.requests:
                if bool(request.exactly) == bool(request.first_available):
                    raise Refusal(f", request {request.name}: needs exactly or firstAvailable", claim)
                ways = [(f"{request.name}/{way.name}", way) for way in request.first_available]
                self.requests.append(
                    [
                        Option(claim, spec, name, way, _class_of(name, way, classes))
                        for name, way in ([(request.name, request.exactly)] if request.exactly else ways)
                    ]
                )
        self.options = [option for options in self.requests for option in options]
        self.has_choices = any(request.first_available for spec in specs for request in spec.requests)
        self.attributes = sorted(
            {each.match_attribute or each.distinct_attribute for spec in specs for each in spec.constraints}
        )


def preference(spec: DeviceClaim, chosen: Collection[str]) -> int:
    """Each ``request/choice`` counts 8 if it is the first of its list, 7 if the second, and so on."""
    return sum(
        _MAX_CHOICES - position
        for request in spec.requests
        for position, way in enumerate(request.first_available)
        if f"{request.name}/{way.name}" in chosen
    )


def _class_of(name: str, request: ExactDeviceRequest, classes: Mapping[str, DeviceClass]) -> DeviceClass:
    if request.device_class_name not in classes:
        raise Refusal(f"request {name}: device class {request.device_class_name} does not exist")
    return classes[request.device_class_name]

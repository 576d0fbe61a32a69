"""`set`, and the classes of `collections`, all of which have columns from the start."""

from collections import Counter, OrderedDict, defaultdict, deque

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Object,
    tuple_of,
)
from retrograd.frontend.objects.closures import storable
from retrograd.frontend.objects.columns import (
    new_container,
)
from retrograd.frontend.python.calls import call
from retrograd.frontend.python.containers.holding import filled
from retrograd.library.python import containers
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, Static

_EMPTY = tuple_of(())


@emits(set)
def make_set(frame: Frame, iterable: Object = _EMPTY, /) -> Object:
    return filled(frame, containers.Set, frame.site, iterable)


@emits(deque)
def _make_deque(frame: Frame, iterable: Object = _EMPTY, maxlen: Object = NONE) -> Object:
    return filled(frame, containers.Deque, frame.site, iterable, maxlen=maxlen)


@emits(defaultdict)
def _make_default_dict(frame: Frame, factory: Object = NONE, entries: Object = _EMPTY, /) -> Object:
    factory = storable(frame, factory)
    return filled(frame, containers.DefaultDict, frame.site, entries, default_factory=factory)


@emits(OrderedDict)
def _make_ordered_dict(frame: Frame, entries: Object = _EMPTY, /) -> Object:
    return filled(frame, containers.OrderedDict, frame.site, entries)


@emits(Counter)
def _make_counter(frame: Frame, counted: Object = _EMPTY, /) -> Object:
    made = new_container(frame, containers.Counter, frame.site)
    call(frame, Static(containers.Counter.update), [made, counted])
    return made

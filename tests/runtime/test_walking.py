import collections
import functools
import types

from adjoint.runtime.objects.walking import DESCEND, contents, copy_replacing, variables, walk


def doubled(thing, place):
    return 2 * thing if isinstance(thing, float) else DESCEND


def closure(a):
    return lambda x, b=5.0: a * x + b


def test_walk_gives_places_depth_first_and_ends_on_cycles():
    items = [1.0, {"a": (2.0,)}]
    items += [items, items[1]]
    assert [(thing, place.key) for thing, place in walk(items) if type(thing) is float] == [(1.0, 0), (2.0, 0)]
    assert [place.key for thing, place in walk(items) if thing is items[1]] == [1, 3]


def test_a_copy_keeps_cycles_sharing_and_the_settings_of_collections():
    queue = collections.deque([1.0], maxlen=3)
    root = types.SimpleNamespace(first=queue, second=queue, table=collections.defaultdict(list, a=[2.0]))
    root.me = root
    copy = copy_replacing(root, doubled)
    assert copy.me is copy is not root and copy.first is copy.second and list(queue) == [1.0]
    assert (list(copy.first), copy.first.maxlen, copy.table["a"], copy.table["b"]) == ([2.0], 3, [4.0], [])
    first, second = copy_replacing([queue, queue], doubled, keep_sharing=False)
    assert first == second and first is not second


def test_defaults_are_contents_but_not_variables():
    function = functools.partial(closure(3.0), 1.0)
    assert copy_replacing(function, doubled, variables)() == 3.0 * 2.0 + 5.0
    assert copy_replacing(function, doubled, contents)() == 6.0 * 2.0 + 10.0
    assert copy_replacing(closure(3.0), doubled, variables)(1.0) == 6.0 + 5.0

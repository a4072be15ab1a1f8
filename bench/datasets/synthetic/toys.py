"""The catalogue. Each toy stands at the origin with z up, and is about one unit tall and wide."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.datasets.synthetic.solids import Solid, ball, box, cone, ellipsoid, ring, tube


@dataclass(frozen=True, eq=False)
class Thing:
    """A toy, a part or a subpart."""

    name: str
    contents: Sequence[Thing] | Sequence[Solid]
    is_query: bool = True
    """False for what nobody would ask for by name, such as the rest of a mug without its handle."""

    def solids(self) -> Iterator[tuple[Solid, tuple[Thing, ...]]]:
        """Each solid, with the things that it belongs to from this one down."""
        for item in self.contents:
            if isinstance(item, Solid):
                yield item, (self,)
            else:
                yield from ((solid, (self, *owners)) for solid, owners in item.solids())


_WHITE = (0.96, 0.95, 0.92)
_BLACK = (0.13, 0.12, 0.13)


def _mug() -> Thing:
    blue, coffee = (0.2, 0.42, 0.85), (0.3, 0.17, 0.09)
    body = [tube(blue, (0.03, 0.76), (0.3, 0.32), 0.07), cone(coffee, (0.01, 0.67), (0.29, 0.3))]
    handle = [ring(_WHITE, (0.38, 0, 0.39), 0.21, 0.13).tipped(90)]
    return Thing("mug", [Thing("mug body", body, is_query=False), Thing("mug handle", handle)])


def _chair() -> Thing:
    oak, walnut, teal = (0.82, 0.56, 0.28), (0.45, 0.25, 0.13), (0.1, 0.6, 0.6)
    legs = [
        Thing(f"chair {end} {side} leg", [box(walnut, (x, y, 0.25), (0.04, 0.04, 0.23))], is_query=False)
        for end, y in [("front", -0.27), ("back", 0.27)]
        for side, x in [("left", 0.27), ("right", -0.27)]
    ]
    seat = [box(teal, (0, 0, 0.53), (0.29, 0.29, 0.015), rounding=0.04)]
    posts = [box(oak, (x, 0.28, 0.85), (0.035, 0.025, 0.27)) for x in (-0.27, 0.27)]
    rails = [box(oak, (0, 0.28, z), (0.27, 0.02, 0.05)) for z in (0.82, 1.07)]
    return Thing(
        "chair", [Thing("chair legs", legs), Thing("chair seat", seat), Thing("chair backrest", posts + rails)]
    )


def _lamp() -> Thing:
    cream, plum = (1.0, 0.9, 0.66), (0.5, 0.22, 0.55)
    shade = [tube(cream, (0.74, 1.14), (0.37, 0.19), 0.04), ball((1.0, 1.0, 0.9), (0, 0, 0.95), 0.14)]
    foot = Thing("lamp foot", [cone(plum, (0.02, 0.06), (0.28, 0.26), 0.02)], is_query=False)
    column = [cone(plum, (0.06, 0.8), (0.05, 0.05)), ellipsoid(plum, (0, 0, 0.27), (0.15, 0.15, 0.2))]
    base = [foot, Thing("lamp column", column, is_query=False)]
    return Thing("table lamp", [Thing("lampshade", shade), Thing("lamp base", base)])


def _bottle() -> Thing:
    green, gold = (0.13, 0.55, 0.27), (0.95, 0.72, 0.15)
    body = [
        cone(green, (0.04, 0.6), (0.2, 0.2), 0.04),
        ellipsoid(green, (0, 0, 0.6), (0.24, 0.24, 0.24)),
        cone(green, (0.75, 1.08), (0.12, 0.08)),
    ]
    label = Thing("bottle label", [tube(_WHITE, (0.2, 0.48), (0.24, 0.24), 0.02)])
    cap = Thing("bottle cap", [cone(gold, (1.08, 1.18), (0.11, 0.11), 0.02)])
    return Thing("bottle", [Thing("bottle body", body, is_query=False), label, cap])


def _apple() -> Thing:
    red, brown, green = (0.85, 0.12, 0.13), (0.35, 0.22, 0.1), (0.35, 0.7, 0.2)
    # A fat ring has the dimple that tells an apple from a ball.
    fruit = [ring(red, (0, 0, 0.42), 0.13, 0.54), ellipsoid(red, (0, 0, 0.32), (0.375, 0.375, 0.32))]
    stalk = cone(brown, (0.6, 0.86), (0.015, 0.03))
    leaf = Thing("apple leaf", [ellipsoid(green, (0, 0.2, 0.82), (0.11, 0.21, 0.035)).tipped(20)])
    return Thing("apple", [Thing("apple body", [*fruit, stalk], is_query=False), leaf])


def _traffic_cone() -> Thing:
    orange = (1.0, 0.42, 0.08)
    bands = [
        cone(orange, (0.06, 0.42), (0.28, 0.195)),
        cone(_WHITE, (0.42, 0.66), (0.195, 0.138)),
        cone(orange, (0.66, 1.04), (0.138, 0.048)),
    ]
    return Thing("traffic cone", [box(orange, (0, 0, 0.04), (0.32, 0.32, 0.02)), *bands])


def _duck() -> Thing:
    yellow, orange = (1.0, 0.84, 0.12), (0.98, 0.35, 0.08)
    body = [
        ellipsoid(yellow, (0, 0.03, 0.26), (0.33, 0.43, 0.27)),
        ellipsoid(yellow, (0, 0.36, 0.42), (0.14, 0.22, 0.1)).tipped(50),
        *(ellipsoid(yellow, (x, 0.07, 0.31), (0.09, 0.25, 0.14)).tipped(15) for x in (-0.28, 0.28)),
    ]
    head = [ball(yellow, (0, -0.17, 0.66), 0.24), *(ball(_BLACK, (x, -0.32, 0.74), 0.045) for x in (-0.13, 0.13))]
    beak = Thing("duck beak", [ellipsoid(orange, (0, -0.42, 0.62), (0.14, 0.16, 0.06))])
    return Thing("rubber duck", [Thing("duck body", [*body, *head], is_query=False), beak])


def _snowman() -> Thing:
    # A black hat would vanish from a crop on black.
    carrot, red, slate = (1.0, 0.45, 0.1), (0.8, 0.15, 0.3), (0.27, 0.29, 0.45)
    snow = [ball(_WHITE, (0, 0, 0.31), 0.35), ball(_WHITE, (0, 0, 0.78), 0.24)]
    coals = [(-0.085, -0.21, 0.84), (0.085, -0.21, 0.84), (0, -0.31, 0.46), (0, -0.345, 0.31)]
    body = [*snow, *(ball(_BLACK, at, 0.035) for at in coals), ellipsoid(carrot, (0, -0.26, 0.77), (0.04, 0.15, 0.04))]
    hat = [cone(slate, (0.97, 0.99), (0.2, 0.2)), cone(slate, (0.99, 1.2), (0.13, 0.14))]
    scarf = Thing("snowman scarf", [ring(red, (0, 0, 0.6), 0.21, 0.13)])
    return Thing("snowman", [Thing("snowman body", body, is_query=False), Thing("snowman hat", hat), scarf])


STAPLES = (_mug(), _chair())
"""In every scene, so that there is always a part and a subpart to ask for."""
EXTRAS = (_lamp(), _bottle(), _apple(), _traffic_cone(), _duck(), _snowman())

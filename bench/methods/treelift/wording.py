"""Whether a text asks for a part. Its embedding does not say: "mug handle" fits a mug better than a handle alone."""

import re
from itertools import takewhile

# Left out are nouns that as often name a thing by itself (hat, bowl, door) or most of one (top, body, trunk).
_PART_NOUNS = """
    antenna antler arm armrest axle backrest base battery beak blade brim bristle buckle bumper button cap chimney
    chuck claw collar cuff dial drawer ear eye face fender fin finger foot footrest grille grip hair handle handlebar
    head headlight headrest heel hilt hinge horn knob label leaf leg lens lid logo mane mouth muzzle neck nose nozzle
    paw pedal petal pocket propeller rim roof seat shaft sleeve snout sole spout stalk stem strap tail tip tire tongue
    tooth trigger tusk tyre visor wheel windscreen windshield wing zipper
"""
_IRREGULAR = {"batteries": "battery", "feet": "foot", "leaves": "leaf", "lens": "lens", "teeth": "tooth"}
_PREPOSITIONS = "at behind beside by for from in inside near next of on under with without"


def head_of(text: str) -> str:
    """Of an English noun phrase: its last word before any preposition."""
    words = re.findall(r"\w+", text.casefold())
    return ["", *takewhile(lambda word: word not in _PREPOSITIONS.split(), words)][-1]


def singular(noun: str) -> str:
    """Good only for the nouns above."""
    return _IRREGULAR.get(noun, noun.removesuffix("s"))


def is_part_noun(noun: str) -> bool:
    return singular(noun) in _PART_NOUNS.split()

"""Gaussians on a line, whose views and masks are ranges of them."""

import numpy as np
import pytest
from scipy import sparse

from bench.methods.method import Click, Query
from bench.methods.treelift import linking
from bench.methods.treelift.config import TreeLiftConfig
from bench.methods.treelift.evidence import Evidence
from bench.methods.treelift.method import grow_tree
from bench.methods.treelift.voting import vote

COUNT = 200
POSITIONS = np.arange(COUNT, dtype=np.float32)[:, None] * np.ones(3, np.float32)
WORDS = ["common", "mug", "handle", "apple", "wall", "leg", "other", "giraffe"]
EVERYTHING = (0, COUNT)


def meaning(**shares):
    vector = np.zeros(64, np.float32)
    vector[[WORDS.index(word) for word in shares]] = list(shares.values())
    return vector / np.linalg.norm(vector)


def look(**shares):
    return meaning(common=1, **shares)


def span(*ranges):
    return np.any([(start <= np.arange(COUNT)) & (np.arange(COUNT) < stop) for start, stop in ranges], axis=0)


def evidence_of(views):
    """Each view is what it sees, and its masks as (range, is whole, embedding or None)."""
    seen = np.array([sight for sight, _ in views], np.float32) / COUNT
    masks = [(index, *mask) for index, (_, own) in enumerate(views) for mask in own]
    numbers, ranges, is_whole, looks = zip(*masks, strict=True)
    mass = np.array([span(own) for own in ranges]) * seen[list(numbers)]
    is_embedded = np.array([own is not None for own in looks])
    embeddings = np.array([own for own in looks if own is not None])
    return Evidence(
        sparse.csr_array(mass), sparse.csr_array(seen), np.array(numbers), np.array(is_whole), is_embedded, embeddings
    )


def tree_of(views, **changes):
    return grow_tree(evidence_of(views), POSITIONS, TreeLiftConfig().changed(changes), 0)


def ask(tree, scale="whole", text="", **shares):
    return tree.select_by_text(Query(text, meaning(**shares)), scale)


def click(tree, gaussian, scale="whole"):
    return tree.select_by_click(Click(np.array([gaussian]), np.ones(1)), scale)


MUG, HANDLE, APPLE = (0, 50), (0, 15), (60, 100)
TABLE = [(MUG, True, look(mug=1)), (HANDLE, False, look(handle=1, mug=0.3)), (APPLE, True, look(apple=1))]
SIX_VIEWS = [(span(EVERYTHING), TABLE)] * 6


def test_a_text_chooses_its_level_and_a_scale_descends():
    tree = tree_of(SIX_VIEWS)
    assert np.array_equal(ask(tree, mug=1), span(MUG))
    assert np.array_equal(ask(tree, handle=1), span(HANDLE))
    assert np.array_equal(ask(tree, "part", mug=1), span(HANDLE))
    assert np.array_equal(ask(tree, "subpart", apple=1), span(APPLE))
    assert np.array_equal(click(tree, 5), span(MUG))
    assert np.array_equal(click(tree, 5, "part"), span(HANDLE))
    assert not click(tree, 150).any()


def test_a_whole_is_not_merged_with_the_part_that_is_most_of_it():
    body = (10, 50)
    views = [(span(EVERYTHING), [(MUG, True, look(mug=1)), (body, False, look(other=1)), TABLE[2]])] * 6
    tree = tree_of(views)
    assert np.array_equal(ask(tree, mug=1), span(MUG))
    assert np.array_equal(ask(tree, other=1), span(body))
    assert len(tree_of(views, **{"linking.rival_iou": 0}).parents) == len(tree.parents) - 1


def test_a_part_named_after_its_whole_is_not_the_whole():
    wording = {"text": "mug handle", "mug": 1, "handle": 0.4}
    body = ((20, 50), False, look(mug=0.7, other=0.3))
    views = [(span(EVERYTHING), [*TABLE, body])] * 6
    assert np.array_equal(ask(tree_of(views), **wording), span(HANDLE))
    assert ask(tree_of(views, **{"naming.part_nouns": False}), **wording)[span(MUG)].all()


def test_a_part_noun_keeps_a_node_that_neither_has_a_part_nor_is_one():
    assert np.array_equal(ask(tree_of(SIX_VIEWS), text="apple leaf", apple=1), span(APPLE))


def test_a_part_noun_does_not_choose_a_fragment():
    tree = tree_of([(span(EVERYTHING), [*TABLE, ((60, 80), False, look(apple=1))])] * 6)
    assert np.array_equal(ask(tree, text="apple leaf", apple=1), span(APPLE))


def test_a_part_in_the_plural_is_every_instance():
    legs = [((start, start + 10), False, look(leg=1)) for start in (110, 130, 150)]
    tree = tree_of([(span(EVERYTHING), [*TABLE, *legs, ((105, 190), True, look(other=1))])] * 6)
    assert np.array_equal(ask(tree, text="legs of it", other=1, leg=0.5), span((110, 120), (130, 140), (150, 160)))
    assert ask(tree, text="its leg", other=1, leg=0.5).sum() == 10


def test_a_thing_that_fills_every_view_is_found():
    pieces = [((start, start + 10), False, look(mug=1, other=0.1)) for start in range(0, 150, 10)]
    tree = tree_of(
        [(span(EVERYTHING), [((0, 150), True, look(mug=1)), ((190, 200), True, look(apple=1)), *pieces])] * 6
    )
    assert np.array_equal(ask(tree, mug=1), span((0, 150)))


def test_a_lucky_glimpse_loses_to_a_thing_that_is_seen_well():
    views = [[(MUG, True, look(mug=1, other=0.5)), TABLE[2], ((150, 152), True, look(mug=1))]] * 2
    views = [(span(EVERYTHING), masks) for masks in views]
    alone = {"naming.instances": False}
    assert np.array_equal(ask(tree_of(views, **alone), mug=1), span(MUG))
    assert np.array_equal(ask(tree_of(views, **alone, **{"naming.shrinkage": 0}), mug=1), span((150, 152)))


def test_a_thing_masked_in_pieces_is_put_together():
    pieces = [((100, 130), True, look(wall=1)), ((100, 190), True, look(wall=1, other=0.3))]
    views = [(span(EVERYTHING), [*TABLE, *pieces])] * 6
    assert np.array_equal(ask(tree_of(views), wall=1), span((100, 190)))
    assert np.array_equal(ask(tree_of(views, **{"naming.instances": False}), wall=1), span((100, 130)))


def test_an_absent_thing_selects_nothing():
    assert not ask(tree_of(SIX_VIEWS), giraffe=1).any()
    assert ask(tree_of(SIX_VIEWS, **{"naming.min_score": 0}), giraffe=1).any()


def test_every_instance_is_selected_but_not_what_holds_one():
    legs = [((start, start + 10), False, look(leg=1)) for start in (110, 130, 150)]
    views = [(span(EVERYTHING), [*TABLE, *legs, ((105, 190), True, look(leg=0.5, other=1))])] * 6
    assert np.array_equal(ask(tree_of(views), leg=1), span((110, 120), (130, 140), (150, 160)))
    assert ask(tree_of(views, **{"naming.instances": False}), leg=1).sum() == 10


def test_a_chance_union_loses_to_the_thing_that_most_views_agree_on():
    thing, union = (MUG, True, look(mug=1, other=0.25)), ((0, 100), True, look(mug=1))
    views = [(span(EVERYTHING), [thing, TABLE[2], *[union] * (index < 2)]) for index in range(12)]
    assert np.array_equal(ask(tree_of(views), mug=1), span(MUG))
    assert np.array_equal(click(tree_of(views), 5), span(MUG))
    assert np.array_equal(ask(tree_of(views, **{"naming.support": 0, "naming.shrinkage": 0}), mug=1), span((0, 100)))


@pytest.mark.parametrize("batch", [2048, 4])
def test_a_wall_seen_in_pieces_is_one_node(batch, monkeypatch):
    monkeypatch.setattr(linking, "_BATCH", batch)
    views = [(span((start, start + 40)), [(EVERYTHING, True, look(wall=1))]) for start in range(0, 161, 20)]
    assert np.array_equal(tree_of(views).members.toarray(), [span(EVERYTHING)])


def test_agreeing_on_a_sliver_links_nothing():
    views = [(span(own), [(own, True, look(wall=1))]) for own in [(0, 100), (99, 200)] for _ in range(2)]
    assert len(tree_of(views).parents) == 2
    assert len(tree_of(views, **{"linking.doubt": 0}).parents) == 1


def test_hidden_gaussians_follow_their_neighbours():
    views = [(~span((30, 33)), TABLE)] * 6
    assert np.array_equal(ask(tree_of(views), mug=1), span(MUG))
    assert np.array_equal(ask(tree_of(views, smoothing=0), mug=1), span((0, 30), (33, 50)))


def test_points_without_language_take_the_nearest_that_has_some():
    tree = tree_of([(span(EVERYTHING), [TABLE[0], (HANDLE, False, None), TABLE[2], ((150, 200), True, None)])] * 3)
    classes = [Query("", meaning(apple=1)), Query("", meaning(mug=1))]
    for scale in ("whole", "part"):
        labels = tree.label_points(classes, scale)
        assert (set(labels[:52]), set(labels[58:])) == ({1}, {0})
    assert np.array_equal(click(tree, 170), span((150, 200)))


def test_centring_keeps_a_text_that_suits_everything_from_taking_all():
    classes = [Query("", meaning(mug=1, other=1)), Query("", meaning(common=1))]
    assert tree_of(SIX_VIEWS).label_points(classes, "whole")[30] == 0
    assert tree_of(SIX_VIEWS, **{"naming.centring": 0}).label_points(classes, "whole")[30] == 1


def test_votes_are_the_share_of_weight_inside_the_masks():
    rng = np.random.default_rng(0)
    masks = [[((rng.integers(20), 100 + rng.integers(20)), True, look())] for _ in range(5)]
    evidence = evidence_of([(rng.random(COUNT) * (rng.random(COUNT) < 0.7), own) for own in masks])
    ious = rng.random((3, 5)) * (rng.random((3, 5)) < 0.7)
    votes = vote(linking.Links(sparse.csr_array(ious), np.ones(3)), evidence)
    seen = evidence.seen.toarray()
    assert np.allclose(votes.toarray(), ious @ evidence.mass / (ious @ seen + 1e-30))

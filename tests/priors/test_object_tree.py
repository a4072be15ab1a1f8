import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bench.priors.object_tree import TreeConfig, build_object_tree


def overlapping_boxes(seed):
    """Three levels that neither nest nor cover the image."""
    rng = np.random.default_rng(seed)
    labels = np.full((3, 40, 50), -1)
    for mask in range(rng.integers(0, 25)):
        level, (y, x) = rng.integers(3), rng.integers(0, 40, 2)
        height, width = rng.integers(2, 40 // (level + 1), 2)
        labels[level, y : y + height, x : x + width] = mask
    return labels


@given(st.integers(0, 10_000), st.booleans(), st.booleans(), st.sampled_from([0, 0.01]))
def test_every_child_lies_inside_its_parent(seed, fill, edges, min_share):
    tree = build_object_tree(overlapping_boxes(seed), TreeConfig(fill=fill, edges=edges, min_share=min_share))
    for node, parent in enumerate(tree.parents):
        level, *pixels = np.nonzero(tree.labels == node)
        assert len(level) >= max(1, min_share * 2000)
        assert len(set(level)) == 1
        assert parent == -1 if level[0] == 0 else parent >= 0 and (tree.labels[level[0] - 1][*pixels] == parent).all()


@given(st.integers(0, 10_000))
def test_nodes_come_depth_first_and_keep_their_masks(seed):
    labels = overlapping_boxes(seed)
    tree, path = build_object_tree(labels, TreeConfig()), [-1]
    for node, parent in enumerate(tree.parents):
        path = [*path[: path.index(parent) + 1], node]
        assert (labels == tree.masks[node]).any(axis=0)[(tree.labels == node).any(axis=0)].all()


def mug():
    """A body, and a handle that the part level lets stick out of the whole."""
    labels = np.full((3, 20, 20), -1)
    labels[0, 2:18, 2:14], labels[1, 6:12, 10:19] = 0, 1
    return labels


def test_fill_takes_from_finer_and_coarser_levels():
    filled, plain = (build_object_tree(mug(), TreeConfig(fill=fill)) for fill in (True, False))
    assert filled.masks[filled.labels[[0, 1], [9, 15], [16, 5]]].tolist() == [1, 0]
    assert plain.labels[[0, 1], [9, 15], [16, 5]].tolist() == [-1, -1]


def test_edges_clear_one_pixel_all_round():
    areas = [(build_object_tree(mug(), TreeConfig(fill=False, edges=e)).labels[0] >= 0).sum() for e in (False, True)]
    assert areas == [16 * 12, 14 * 10]


def test_cut_removes_what_sticks_out():
    cut, uncut = (build_object_tree(mug(), TreeConfig(fill=False, cut=cut)).labels[1, 9, 16] for cut in (True, False))
    assert cut == -1 < uncut

"""Averaging over a radius, which makes a peak stress converge as the mesh is refined."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from hpcuq.arrays import Array
from hpcuq.errors import require_memory


def averaging_matrix(
    points: Array, volumes: Array, groups: Array, radius: float
) -> sparse.csr_array:
    """(P, P), with rows that sum to 1 and weights volume · (1 − (distance/radius)²)².

    Points of different groups do not mix, since stress jumps between materials.
    """
    tree = KDTree(np.column_stack([points, 2 * radius * groups]))
    probes = tree.data[:: max(1, len(points) // 1000)]
    pairs = len(points) * tree.query_ball_point(probes, radius, return_length=True).mean()
    require_memory(100 * pairs, f"averaging over the radius {radius:g}", "use a smaller radius")
    near = tree.sparse_distance_matrix(tree, radius, output_type="ndarray")
    weights = volumes[near["j"]] * (1 - (near["v"] / radius) ** 2) ** 2
    weights /= np.bincount(near["i"], weights)[near["i"]]
    return sparse.csr_array((weights, (near["i"], near["j"])), shape=(len(points),) * 2)

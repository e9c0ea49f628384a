"""Curvature-aware choice of surface points: Garland and Heckbert's decimation, keeping only original vertices."""

import numpy as np

from ...scene.arrays import Array

_SHARE_PER_ROUND = 0.15


def surviving_vertices(vertices: Array, faces: Array, count: int) -> Array:
    """Collapse the edges that change the surface least, so that flat parts keep few points and curved ones many."""
    corners = vertices[faces].astype(float)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    planes = np.column_stack([normals, -(normals * corners[:, 0]).sum(1)])
    by_area = planes[:, :, None] * planes[:, None] / (np.linalg.norm(normals, axis=1)[:, None, None] + 1e-12)
    quadrics = np.zeros((len(vertices), 4, 4))
    np.add.at(quadrics, faces, by_area[:, None])
    points = np.column_stack([vertices, np.ones(len(vertices))])
    edges = faces[:, [0, 1, 1, 2, 2, 0, 1, 0, 2, 1, 0, 2]].reshape(-1, 2).astype(np.int64)

    while True:
        leaving, staying = np.divmod(np.unique(edges[edges[:, 0] != edges[:, 1]] @ (len(points), 1)), len(points))
        alive = np.unique(leaving)
        if len(alive) <= count:
            return alive
        costs = np.einsum("ei,eij,ej->e", points[staying], quadrics[leaving] + quadrics[staying], points[staying])
        quota = max(int(_SHARE_PER_ROUND * (len(alive) - count)), 1)
        moved_to = np.arange(len(points))
        touched = np.zeros(len(points), bool)
        for edge in np.argsort(costs.round(15).astype(np.float32), kind="stable")[: 2 * quota]:
            ends = [leaving[edge], staying[edge]]
            if quota and not touched[ends].any():
                touched[ends] = True
                moved_to[ends[0]] = ends[1]
                quota = quota - 1
                quadrics[ends[1]] += quadrics[ends[0]]
        edges = moved_to[np.column_stack([leaving, staying])]

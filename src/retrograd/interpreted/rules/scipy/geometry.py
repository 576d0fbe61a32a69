"""Qhull's results. Which points make up a simplex has no derivative; the rest is formulas."""

from functools import partial
from math import factorial
from typing import Any

import numpy as np
from scipy import spatial

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, values_of
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import agreeing
from retrograd.interpreted.rules.numpy.linalg import inv, solve
from retrograd.interpreted.rules.results import on_values, underived
from retrograd.interpreted.runs import refusal

_SIZES = "ndim", "npoints", "nsimplex"
_INDICES = "simplices", "neighbors", "convex_hull", "vertex_neighbor_vertices", "coplanar"
_INDICES_OF_CELLS = "regions", "point_region", "ridge_points", "ridge_vertices", "ridge_dict"


class _Result:
    def __init__(self, cls: Any, points: Any, *, qhull_options: Any = None) -> None:
        self.points = asarray(points, float).copy()
        self._own = cls(stripped(self.points), qhull_options=qhull_options)
        self.min_bound, self.max_bound = self.points.min(0), self.points.max(0)

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_own"), name)
        if name in (*_SIZES, *_INDICES, *_INDICES_OF_CELLS, "vertices", "furthest_site"):
            return found
        if callable(found):
            raise refusal(f"Qhull's `{name}` has no rule")
        return underived(found, self.points, f"Qhull's `{name}`")


class _Triangulation(_Result):
    def find_simplex(self, *args: Any, **keywords: Any) -> Any:
        return self._own.find_simplex(*stripped(args), **keywords)

    @property
    def transform(self) -> Any:
        corners = self.points[self._own.simplices]
        return np.concatenate([inv((corners[:, :-1] - corners[:, -1:]).mT), corners[:, -1:]], 1)


class _Hull(_Result):
    @property
    def volume(self) -> Any:
        cones = self.points[self._own.simplices] - values_of(self.points).mean(0)
        total = abs(np.linalg.det(cones)).sum() / factorial(self._own.ndim)
        return call(float, agreeing(self._own.volume, total, "this hull"))

    @property
    def area(self) -> Any:
        corners = self.points[self._own.simplices]
        edges = corners[:, 1:] - corners[:, :1]
        total = np.sqrt(np.linalg.det(edges @ edges.mT)).sum() / factorial(self._own.ndim - 1)
        return call(float, agreeing(self._own.area, total, "this hull"))


class _Cells(_Result):
    @property
    def vertices(self) -> Any:
        """The vertices, each the centre of the sphere through the points of its cells."""
        own, around = self._own, [list[int]() for _ in self._own.vertices]
        for point, region in enumerate(own.point_region):
            for vertex in set(own.regions[region]) - {-1}:
                around[vertex].append(point)
        if any(len(each) != own.ndim + 1 for each in around):
            return underived(own.vertices, self.points, "a vertex at which extra cells meet")
        corners = self.points[np.array(around)]
        edges = corners[:, 1:] - corners[:, :1]
        offsets = solve(edges, (edges * edges).sum(-1, keepdims=True) / 2)[..., 0]
        return agreeing(own.vertices, corners[:, 0] + offsets, "this diagram")


rule(spatial.Delaunay)(partial(_Triangulation, spatial.Delaunay))
rule(spatial.ConvexHull)(partial(_Hull, spatial.ConvexHull))
rule(spatial.Voronoi)(partial(_Cells, spatial.Voronoi))
rule(spatial.Delaunay.find_simplex)(partial(on_values, spatial.Delaunay.find_simplex))

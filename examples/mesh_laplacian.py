"""Apply the finite-element Laplacian of an unstructured triangle mesh, with the mesh shared out between devices.

Each device owns a range of the vertices, and the triangles whose first vertex it owns. Their other vertices are its
ghosts. Without accelerators, try: JAX_NUM_CPU_DEVICES=4 python examples/mesh_laplacian.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial import Delaunay

from jaxsolvers import indexing


def disc(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points in the unit disc and their triangles. Numbering them from left to right keeps the ghosts few."""
    number = np.arange(count) + 0.5
    spiral = np.sqrt(number / count) * np.exp(1j * np.pi * (1 + 5**0.5) * number)
    points = np.column_stack([spiral.real, spiral.imag])[np.argsort(spiral.real)]
    return points, Delaunay(points).simplices


def stiffness(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """For each triangle, the integrals of the products of its three hat functions' gradients."""
    sides = points[np.roll(triangles, 1, 1)] - points[np.roll(triangles, -1, 1)]
    areas = abs(np.linalg.det(sides[:, :2])) / 2
    return np.einsum("tik,tjk->tij", sides, sides) / (4 * areas[:, None, None])


def share_out(points: np.ndarray, triangles: np.ndarray, ranks: int) -> tuple[indexing.Partition, jax.Array, jax.Array]:
    """The partition of the vertices, and each rank's triangles and their matrices, padded with triangles of zeros."""
    sizes = [len(part) for part in np.array_split(points, ranks)]
    owners = np.repeat(np.arange(ranks), sizes)[triangles[:, 0]]
    parts = [triangles[owners == rank] for rank in range(ranks)]
    partition = indexing.Partition(sizes, ghosts=parts)
    most = max(map(len, parts))
    corners, matrices = np.zeros((ranks, most, 3), np.int32), np.zeros((ranks, most, 3, 3))
    for rank, part in enumerate(parts):
        corners[rank, : len(part)] = partition.local_indices(rank, part)
        matrices[rank, : len(part)] = stiffness(points, part)
    return partition, *jax.device_put((corners, matrices), partition.sharding)


@jax.jit
def laplacian(partition: indexing.Partition, corners: jax.Array, matrices: jax.Array, u: jax.Array) -> jax.Array:
    """Minus the Laplacian of the distributed vector `u`, integrated against each vertex's hat function."""

    def on_one_rank(u: jax.Array, corners: jax.Array, matrices: jax.Array) -> jax.Array:
        pushes = (matrices * indexing.gather(u, corners, check=False)[:, None]).sum(-1)
        return indexing.scatter_add(jnp.zeros_like(u), corners, pushes, check=False)

    mesh, spec = partition.sharding.mesh, partition.sharding.spec
    on_every_rank = jax.shard_map(jax.vmap(on_one_rank), mesh=mesh, in_specs=spec, out_specs=spec)
    return partition.compress(on_every_rank(partition.update_ghosts(u), corners, matrices), "add")


def main(count: int = 20_000) -> float:
    points, triangles = disc(count)
    partition, corners, matrices = share_out(points, triangles, jax.device_count())
    u = partition.distribute((points**2).sum(1))
    energy = float(jnp.sum(u * laplacian(partition, corners, matrices, u)))
    print(f"{count} vertices on {jax.device_count()} devices, with at most {max(map(len, partition.ghosts))} ghosts")
    print(f"The integral of |grad r²|² over the mesh is {energy:.4f}; over the disc it is {2 * np.pi:.4f}")
    return energy


if __name__ == "__main__":
    main()

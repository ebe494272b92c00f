import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxsolvers import Grid, InputError, darcy
from jaxsolvers.boundaries import Dirichlet, Periodic, Wall

GRID = Grid((3, 2, 8), 1.0, 0.5)
FACES = [Periodic(), Wall(), (Wall(), Dirichlet(0.0))]
RADIUS = 0.25
VOLUME = 4 / 3 * np.pi * RADIUS**3
# Two grains to a cell along each axis, which deposit evenly.
LATTICE = (np.indices((6, 4, 16)).reshape(3, -1).T + 0.5) / 2
POROSITY = 1 - 8 * VOLUME


def scattered(seed):
    random = np.random.default_rng(seed)
    return random.uniform(0, GRID.shape, (20, 3)), random.uniform(0.1, 0.3, 20)


@pytest.mark.parametrize("seed", range(5))
def test_porosity_follows_the_tent_weights_and_loses_no_solid(seed):
    positions, radii = scattered(seed)
    volumes = 4 / 3 * np.pi * radii**3

    def tents(x, centres, images):
        return sum(np.maximum(0, 1 - np.abs(image[:, None] - centres)) for image in (x, *images))

    x, y, z = positions.T
    weights = map(tents, (x, y, z), GRID.axes, [(x - 3, x + 3), (-y, 4 - y), (-z, 16 - z)])
    solid = 1 - np.asarray(darcy.porosity(GRID, FACES, positions + np.array([3 * seed, 0, 0]), radii))
    assert_allclose(solid, np.einsum("g,gi,gj,gk->ijk", volumes, *weights), atol=1e-13)
    assert_allclose(solid.sum(), volumes.sum())


def test_a_linear_pressure_pushes_grains_evenly_right_into_the_corners():
    grid = Grid.from_edges([0, 1, 3], [0, 0.5, 2], [0, 1, 4, 8])
    (x, y, z), slope = np.meshgrid(*grid.axes, indexing="ij"), np.array([1.0, -2.0, 3.0])
    positions, pressure = np.vstack([scattered(0)[0], [0, 0, 0], [3, 2, 8]]), x - 2 * y + 3 * z
    faces = [Periodic(3.0), Periodic(-4.0), (Dirichlet((x - 2 * y)[..., 0]), Dirichlet((x - 2 * y)[..., 0] + 24))]
    forces = jax.jit(darcy.pressure_force)(grid, faces, pressure, positions, RADIUS)
    assert_allclose(forces, np.tile(-VOLUME * slope, (22, 1)))


def test_uniform_compaction_of_a_sealed_box():
    grid, faces, compressibility, steps = Grid(2), [Wall()], 4.5e-10, np.linspace(0.4, 0.35, 51)

    def advance(pressure, porosities):
        source = darcy.compaction_source(grid, faces, porosities[0], porosities[1], 0.1)
        options = {"storage": compressibility * porosities.mean(), "source": source, "throw": False}
        return darcy.transient(grid, 1e-12, faces, pressure, [0.1], **options).pressure[0], None

    pressure, _ = jax.lax.scan(advance, np.zeros(2), np.column_stack([steps[:-1], steps[1:]]))
    assert_allclose(pressure, -np.log(0.35 * 0.6 / (0.4 * 0.65)) / compressibility, rtol=1e-6)


def test_a_bed_that_only_moves_expels_nothing():
    grid = Grid(200, 1 / 200)
    before, after = (0.4 + 0.1 * np.sin(2 * np.pi * (grid.axes[0] - 2 * time)) for time in (0, 1e-3))
    source = jax.jit(lambda v: darcy.compaction_source(grid, [Periodic()], before, after, 1e-3, velocity=[v]))
    assert np.abs(source(2.0)).max() < 1e-3 * np.abs(source(0.0)).max()


def test_a_bad_porosity_does_not_pass_for_no_compaction():
    with pytest.raises(InputError, match="after must be finite"):
        darcy.compaction_source(Grid(2), [Wall()], 0.4, np.array([0.4, np.nan]), 0.1)


def test_kozeny_carman():
    assert_allclose(darcy.kozeny_carman(0.5, 3e-3), 2.5e-8)
    with pytest.raises(InputError, match="porosity must be at least 0 and below 1, but is 1"):
        darcy.kozeny_carman(1.0, 3e-3)


def advance(positions, velocities, dt=1e-3, compressibility=1e-12, **options):
    options |= {"compressibility": compressibility, "viscosity": 2.0, "gravity": (0, 0, -10.0), "density": 3.0}
    return darcy.advance_fluid(GRID, FACES, 0.0, positions, velocities, RADIUS, dt, **options)


def test_a_bed_squeezed_towards_the_floor_drains_through_the_top():
    # With v = -rate z, the fluid rises at rate z, so dp/dz = -viscosity rate z / k. Near the top the bed thins.
    rate, k = 0.01, 0.25 / 180 * POROSITY**3 / (1 - POROSITY) ** 2
    step = advance(LATTICE, LATTICE * [0, 0, -rate])
    assert_allclose(step.porosity, POROSITY, rtol=1e-3)
    assert_allclose(step.permeability[..., :7], k, rtol=1e-3)
    assert_allclose(step.solid_velocity[2][..., 1:7], np.broadcast_to(-rate * GRID.axes[2][1:7], (3, 2, 6)), rtol=1e-3)
    assert_allclose(step.flow.fluxes[2][0, 0, 1:8], rate * np.arange(1, 8), rtol=1e-3)
    lower = LATTICE[:, 2] < 6.5
    assert_allclose(step.forces[lower, 2], VOLUME * (2 * rate * LATTICE[lower, 2] / k + 30), rtol=1e-3)
    assert np.abs(step.forces[:, :2]).max() < 1e-8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"positions": LATTICE * [1, 1, 1.1]}, r"positions\[15\] is \(0.25, 0.25, 8.525\), outside"),
        ({"positions": LATTICE * [1, 1, 0.6]}, r"porosity in cell \(0, 0, 6\) is 1.* porosity_limits"),
        ({"velocities": LATTICE * np.nan}, r"velocities\[0\] is \(nan"),
        ({"velocities": LATTICE[1:]}, "velocities must have the shape of positions"),
        ({"dt": 0.0}, "dt must be positive"),
        ({"porosity_limits": (0.5, 1.0)}, "porosity_limits must be"),
        ({"theta": 0.2}, "theta must lie between"),
        ({"devices": jax.devices()}, "takes no devices"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        advance(**{"positions": LATTICE, "velocities": 0 * LATTICE} | arguments)


def test_forward_derivative_by_the_positions_matches_central_differences():
    random = np.random.default_rng(0)
    positions = (LATTICE + random.uniform(-0.1, 0.1, LATTICE.shape)) * [1, 1, 0.7]
    velocities, direction = random.normal(size=(2, *LATTICE.shape))

    def forces(x):
        step = advance(x, velocities, 0.01, 1e-4, porosity_limits=(0.1, 0.9), max_permeability=0.05, throw=False)
        return step.forces, (step.status.ok, step.porosity.max(), step.permeability.max())

    evaluate = jax.jit(lambda x: jax.jvp(forces, (x,), (direction,), has_aux=True))
    _, tangent, limits = evaluate(positions)
    assert limits == (True, 0.9, 0.05)
    assert np.isnan(evaluate(1.5 * positions)[:2]).all()  # Some grains are then outside the grid.
    difference = (evaluate(positions + 1e-7 * direction)[0] - evaluate(positions - 1e-7 * direction)[0]) / 2e-7
    assert np.linalg.norm(tangent - difference) < 1e-5 * np.linalg.norm(difference)

import jax
import numpy as np
import pytest

from jaxsolvers import ConvergenceError, Grid, InputError, boundaries, spiral

GRID = Grid((5, 4))
REST, EVERYWHERE = np.zeros((2, 5, 4)), np.ones((5, 4), bool)
MEDIUM = spiral.Medium(GRID, spiral.Barkley(), laplacian="five-point")
OWN = spiral.Medium(GRID, lambda u, v: (u, v))
NAN = np.where(np.arange(40).reshape(REST.shape) == 27, np.nan, 0)


def run(medium=MEDIUM, state=REST, **options):
    return spiral.run(medium, state, **{"dt": 0.01, "steps": 4, "method": "euler", **options})


def freeze(medium=MEDIUM, **options):
    return spiral.freeze(medium, REST, **{"dt": 0.01, "steps": 4, "radius": 1.0, **options})


def medium(**options):
    return spiral.Medium(**{"grid": GRID, "reaction": spiral.Barkley(), "laplacian": "five-point", **options})


def test_an_unstable_step_is_refused_with_the_limit():
    with pytest.raises(
        InputError, match=r"dt = 10 is unstable: .*five-point diffusion on this grid needs dt ≤ 0\.25\."
    ):
        run(dt=10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: run(state=np.array([REST[0] + 1, REST[1]]), dt=0.2),
            "the reaction in this state needs dt ≤ 0.04266667",
        ),
        (lambda: run(dt=-0.1), "dt must be positive and finite, not -0.1"),
        (lambda: run(state=NAN), r"state must be finite, but is nan at index \(1, 1, 3\)"),
        (lambda: run(medium(diffusivity=-1)), "diffusivity must be finite and not negative, not -1"),
        (lambda: run(medium(reaction=spiral.Barkley(eps=0.0))), "The reaction must be finite"),
        (lambda: run(state=REST[0]), r"state must have shape \(2, 5, 4\), but its shape is \(5, 4\)"),
        (lambda: run(GRID), "medium must be a spiral.Medium"),
        (lambda: run(steps=2.5), "steps must be a whole number"),
        (lambda: run(every=3), r"steps \(4\) must be a multiple of every \(3\)"),
        (lambda: run(method="rk5"), "method must be one of"),
        (lambda: run(dt="short"), "dt must hold real numbers"),
        (lambda: run(electrodes=(1, 1)), r"electrodes must have shape \(count, 2\)"),
        (lambda: run(stimuli=[spiral.Block(EVERYWHERE.T, time=0)]), r"region of stimuli\[0\] must have shape \(5, 4\)"),
        (lambda: run(stimuli=spiral.Block(EVERYWHERE, time=0)), "stimuli must be a list"),
        (lambda: run(OWN, tips=1), "tip_levels"),
        (lambda: run(medium(reaction=lambda u, v: u)), "reaction must return two arrays"),
        (lambda: run(OWN, backend="pallas"), "backend='pallas' cannot be used with a reaction of your own"),
        (lambda: run(devices=[]), "devices must not be empty"),
        (lambda: medium(reaction=spiral.Barkley), r"reaction must be a model, such as Barkley\(\)"),
        (lambda: medium(reaction=spiral.Barkley(a=np.ones(3))), "The reaction's a must be a number or have shape"),
        (lambda: medium(tissue=EVERYWHERE.T), r"tissue must have shape \(5, 4\)"),
        (
            lambda: medium(faces=[boundaries.Wall(), boundaries.Periodic(jump=1.0)]),
            "the low face of axis 1 must be Wall",
        ),
        (lambda: medium(laplacian="fourth-order", across=0.5), "cannot be used with anisotropic diffusion"),
        (lambda: medium(fibre_angle=0.5), "fibre_angle has no effect without across"),
        (lambda: medium(tissue=0.5 * EVERYWHERE), "tissue must be a mask of booleans, not weights"),
        (lambda: run(stimuli=[spiral.Block(2.0 * EVERYWHERE, time=0)]), "must lie from 0 to 1, but is 2"),
        (lambda: jax.grad(lambda at: spiral.broken_wave(MEDIUM, at=at).sum())(np.ones(2)), "no derivative by `at`"),
        (lambda: freeze(medium(reaction=lambda u, v: (EVERYWHERE * u, v))), "a reaction whose parameters vary"),
        (lambda: spiral.broken_wave(OWN), "broken_wave needs"),
        (lambda: freeze(medium(tissue=EVERYWHERE)), "leave unchanged, but this has a tissue mask"),
        (lambda: freeze(medium(faces=[boundaries.Periodic()] * 2)), "but this has periodic faces"),
        (lambda: freeze(method="euler"), "method must be 'rk3' or 'rk4'"),
        (lambda: freeze(template="last"), "template must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_failures_travel_in_the_status(quick_jit):
    @quick_jit
    def status(growth=0.0, slope=0.0, duration=1.0, x=4.0):
        explosive = medium(reaction=lambda u, v: (growth * u * u, v), faces=[boundaries.Neumann(slope)] * 2)
        stimuli = [spiral.Pulse(EVERYWHERE, strength=1, duration=duration, period=2)]
        return run(explosive, REST + 1, steps=20, every=10, stimuli=stimuli, electrodes=[(x, 0)], throw=False).status

    good = {"growth": 0.0, "slope": 0.0, "duration": 1.0, "x": 4.0}
    assert status(**good).ok
    for change, error, message in [
        ({"growth": 100.0}, ConvergenceError, r"stopped being finite by time 0\.2\. dt = 0\.01"),
        ({"slope": 1.0}, InputError, "the Neumann value on the low face of axis 0 must be 0"),
        ({"duration": 3.0}, InputError, r"duration of stimuli\[0\] must be positive and within its period, not 3"),
        ({"x": 4.5}, InputError, r"electrodes\[0\] at \(4\.5, 0\) is outside the grid, x from 0 to 4"),
    ]:
        with pytest.raises(error, match=message):
            status(**good | change).raise_if_failed()


def test_an_instability_that_stays_finite_is_a_failure(quick_jit):
    sheet = spiral.Medium(Grid((41, 41), 0.45), spiral.FitzHughNagumo())
    start = spiral.broken_wave(sheet)
    advance = quick_jit(lambda dt: spiral.run(sheet, start, dt=dt, steps=200, throw=False))
    # Both steps are stable for the diffusion alone, and for the reaction alone. Neither is, by the sum of their rates.
    assert advance(0.08).status.ok
    result = advance(0.09)
    assert np.isnan(result.state).all()
    with pytest.raises(ConvergenceError, match="unstable for the reaction and the diffusion together"):
        result.status.raise_if_failed()

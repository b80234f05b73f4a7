"""Compiled twins of Gymnasium's classic control tasks, written from their equations of motion."""

import math
from typing import ClassVar

from tdlab.core.labels import Labels
from tdlab.core.random import Random
from tdlab.envs.observed import Dynamics
from tdlab.jit.parts import shared
from tdlab.jit.primitives import multiply_add as fma
from tdlab.util.types import Array


class Twin(Dynamics):
    """Stands in for an environment only if its attributes have the values in `assumes`."""

    trusted = True
    assumes: ClassVar[dict[str, float | str | list[int]]]

    def __init__(self, actions: Labels) -> None:
        pass


def small_sine_cosine(x: float) -> tuple[float, float]:
    """Taylor series, within 3e-12 for |x| <= 0.21 and much quicker than the library's."""
    x2 = x * x
    sine = fma(fma(fma(-1 / 5040, x2, 1 / 120), x2, -1 / 6), x2 * x, x)
    cosine = fma(fma(fma(fma(1 / 40320, x2, -1 / 720), x2, 1 / 24), x2, -1 / 2), x2, 1.0)
    return sine, cosine


def wrapped(angle: float) -> float:
    """Return the same direction, from -pi to pi."""
    return angle - 2 * math.pi * math.floor(angle * (0.5 / math.pi) + 0.5)


def within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


FALLEN = 12 * 2 * math.pi / 360
# The pole's mass times its half-length, over the total mass.
POLE = 0.05 / 1.1


class CartPole(Twin):
    """A pole on a pushed cart (Barto, Sutton and Anderson, 1983), in Euler steps of 0.02 s."""

    assumes: ClassVar = {
        "gravity": 9.8, "masspole": 0.1, "total_mass": 1.1, "length": 0.5, "polemass_length": 0.05,
        "force_mag": 10.0, "tau": 0.02, "kinematics_integrator": "euler", "x_threshold": 2.4,
        "theta_threshold_radians": FALLEN, "_sutton_barto_reward": False,
    }  # fmt: skip

    def reset(self, observation: Array, rng: Random) -> None:
        for i in range(4):
            observation[i] = rng.uniform(-0.05, 0.05)

    def step(self, observation: Array, a: int, rng: Random) -> tuple[float, bool, bool]:
        position, speed = observation[0], observation[1]
        angle, spin = observation[2], observation[3]
        sine, cosine = small_sine_cosine(angle)
        # The force enters last, so that the rest can be computed before the action is known.
        inertia = 1 / fma(-POLE * cosine, cosine, 2 / 3)
        push = fma(20 / 1.1, a, fma(POLE * sine, spin * spin, -10 / 1.1))
        turn = fma(-cosine * inertia, push, 9.8 * sine * inertia)
        observation[0] = position = fma(0.02, speed, position)
        observation[1] = fma(0.02, fma(-POLE * cosine, turn, push), speed)
        observation[2] = angle = fma(0.02, spin, angle)
        observation[3] = fma(0.02, turn, spin)
        return 1.0, abs(position) > 2.4 or abs(angle) > FALLEN, False


class MountainCar(Twin):
    """A weak car that must rock its way out of a valley (Moore, 1990)."""

    assumes: ClassVar = {
        "min_position": -1.2, "max_position": 0.6, "max_speed": 0.07, "goal_position": 0.5,
        "goal_velocity": 0, "force": 0.001, "gravity": 0.0025,
    }  # fmt: skip

    def reset(self, observation: Array, rng: Random) -> None:
        observation[0], observation[1] = rng.uniform(-0.6, -0.4), 0.0

    def step(self, observation: Array, a: int, rng: Random) -> tuple[float, bool, bool]:
        pull = 0.001 * (a - 1) - 0.0025 * math.cos(3 * observation[0])
        speed = within(observation[1] + pull, 0.07)
        observation[0] = position = min(max(observation[0] + speed, -1.2), 0.6)
        observation[1] = max(speed, 0.0) if position == -1.2 else speed
        return -1.0, position >= 0.5 and speed >= 0, False


class Pendulum(Twin):
    """A pendulum to swing up and hold, with a cost on angle, speed and torque."""

    saved = {"angle": "angle"}

    assumes: ClassVar = {
        "max_speed": 8,
        "max_torque": 2.0,
        "dt": 0.05,
        "g": 10.0,
        "m": 1.0,
        "l": 1.0,
    }

    def __init__(self, actions: Labels) -> None:
        self.torques = shared([action[0] for action in actions.names], float)
        self.angle = 0.0

    def show(self, observation: Array, spin: float) -> None:
        observation[0], observation[1] = math.cos(self.angle), math.sin(self.angle)
        observation[2] = spin

    def reset(self, observation: Array, rng: Random) -> None:
        self.angle = rng.uniform(-math.pi, math.pi)
        self.show(observation, rng.uniform(-1.0, 1.0))

    def step(self, observation: Array, a: int, rng: Random) -> tuple[float, bool, bool]:
        torque, sine, spin = self.torques[a], observation[1], observation[2]
        cost = self.angle * self.angle + 0.1 * (spin * spin) + 0.001 * (torque * torque)
        spin = within(spin + 0.05 * (15 * sine + 3 * torque), 8.0)
        self.angle = wrapped(self.angle + 0.05 * spin)
        self.show(observation, spin)
        return -cost, False, False


Motion = tuple[float, float, float, float]


def acrobot_rates(motion: Motion, torque: float) -> Motion:
    """Solve M(q) q'' = f for two links of unit mass, length and inertia."""
    shoulder, elbow, swing, bend = motion
    sine, cosine = math.sin(elbow), math.cos(elbow)
    m11, m12, m22 = 3.5 + cosine, 1.25 + 0.5 * cosine, 1.25
    lower_weight = 4.9 * math.sin(shoulder + elbow)
    f1 = sine * bend * (0.5 * bend + swing) - 14.7 * math.sin(shoulder) - lower_weight
    f2 = torque - 0.5 * sine * swing * swing - lower_weight
    determinant = m11 * m22 - m12 * m12
    return swing, bend, (m22 * f1 - m12 * f2) / determinant, (m11 * f2 - m12 * f1) / determinant


def moved(x: Motion, rate: Motion, dt: float) -> Motion:
    return x[0] + dt * rate[0], x[1] + dt * rate[1], x[2] + dt * rate[2], x[3] + dt * rate[3]


class Acrobot(Twin):
    """Two links driven at the elbow (Sutton, 1996), in Runge-Kutta steps of 0.2 s."""

    saved = {"shoulder": "shoulder", "elbow": "elbow"}

    assumes: ClassVar = {
        "dt": 0.2, "LINK_LENGTH_1": 1.0, "LINK_MASS_1": 1.0, "LINK_MASS_2": 1.0, "LINK_MOI": 1.0,
        "LINK_COM_POS_1": 0.5, "LINK_COM_POS_2": 0.5, "MAX_VEL_1": 4 * math.pi,
        "MAX_VEL_2": 9 * math.pi, "AVAIL_TORQUE": [-1, 0, 1], "torque_noise_max": 0,
        "book_or_nips": "book",
    }  # fmt: skip

    def __init__(self, actions: Labels) -> None:
        self.shoulder = self.elbow = 0.0

    def show(self, observation: Array, motion: Motion) -> None:
        self.shoulder, self.elbow = wrapped(motion[0]), wrapped(motion[1])
        observation[0], observation[1] = math.cos(self.shoulder), math.sin(self.shoulder)
        observation[2], observation[3] = math.cos(self.elbow), math.sin(self.elbow)
        observation[4] = within(motion[2], 4 * math.pi)
        observation[5] = within(motion[3], 9 * math.pi)

    def reset(self, observation: Array, rng: Random) -> None:
        angles = rng.uniform(-0.1, 0.1), rng.uniform(-0.1, 0.1)
        speeds = rng.uniform(-0.1, 0.1), rng.uniform(-0.1, 0.1)
        self.show(observation, angles + speeds)

    def step(self, observation: Array, a: int, rng: Random) -> tuple[float, bool, bool]:
        start = end = probe = self.shoulder, self.elbow, observation[4], observation[5]
        for weight, reach in ((1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1.0), (1 / 6, 0.0)):
            rate = acrobot_rates(probe, a - 1.0)
            end, probe = moved(end, rate, 0.2 * weight), moved(start, rate, 0.2 * reach)
        self.show(observation, end)
        raised = -observation[0] - math.cos(self.shoulder + self.elbow) > 1
        return (0.0 if raised else -1.0), raised, False


TWINS: dict[str, type[Twin]] = {
    "gymnasium.envs.classic_control.cartpole.CartPoleEnv": CartPole,
    "gymnasium.envs.classic_control.mountain_car.MountainCarEnv": MountainCar,
    "gymnasium.envs.classic_control.pendulum.PendulumEnv": Pendulum,
    "gymnasium.envs.classic_control.acrobot.AcrobotEnv": Acrobot,
}

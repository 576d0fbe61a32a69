"""Programs in many fields and personal styles, written with no thought for the compiled subset."""

# ruff: noqa: B023, B024, C408, E731, E741, RUF059, SIM201, UP031

import abc
import argparse
import collections
import contextlib
import copy
import functools
import heapq
import itertools
import json
import logging
import math
import operator
import random
import re
import typing
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import integrate, linalg, ndimage, optimize

import retrograd as rg


# Mechanics, with a class for units
class Q:
    __array_priority__ = 100

    def __init__(s, v, u):
        s.v, s.u = v, collections.Counter(u)

    def __mul__(s, o):
        if not isinstance(o, Q):
            return Q(s.v * o, s.u)
        u = s.u.copy()
        u.update(o.u)
        return Q(s.v * o.v, u)

    __rmul__ = __mul__

    def __truediv__(s, o):
        return s * o**-1

    def __pow__(s, n):
        return Q(s.v**n, {k: p * n for k, p in s.u.items()})

    def __add__(s, o):
        return Q(s.v + o.v, s.u)

    def __radd__(s, o):
        return s if o == 0 else NotImplemented

    def __neg__(s):
        return Q(-s.v, s.u)

    def __float__(s):
        return float(s.v)

    def __lt__(s, o):
        return math.fabs(s.v) < math.fabs(o.v)

    def __format__(s, f):
        return format(float(s.v), f)

    def sqrt(s):
        return Q(math.sqrt(s.v), {k: p / 2 for k, p in s.u.items()})

    def __round__(s, n):
        return Q(round(s.v, n), s.u)


m_, s_ = Q(1.0, {"m": 1}), Q(1.0, {"s": 1})


def pendulum(x):
    L, g = x[0] * m_, x[1] * m_ / s_**2
    T = 2 * math.pi * np.sqrt(L / g)
    print(f"{T:.3f}")
    ts = sorted([T, L / L * s_, -T * 3])
    arr = np.array(ts) * 2
    return float(sum(ts)) + math.sin(T) + float(arr.sum()) + np.array([float(t) for t in arr]).std()


# Circuits, from a netlist
NET = """V1 1 0 5
R1 1 2 {r1}
D1 2 3 1e-12
C1 3 0 {c}
R2 3 0 2.2k"""


def rectifier(x):
    P = dict(r1=x[0], c=x[1])
    els = []
    for ln in NET.splitlines():
        n, a, b, v = ln.split()
        if m := re.fullmatch(r"\{(\w+)\}", v):
            v = P[m[1]]
        else:
            v = float(v[:-1]) * 1e3 if v.endswith("k") else float(v)
        els.append((n[0], int(a), int(b), v))
    V = np.zeros(5)
    out = []
    for step in range(30):
        old = V.copy()
        for it in range(100):
            G = np.zeros((5, 5))
            I = np.zeros(5)

            def stamp(a, b, g, i=0):
                G[np.ix_([a, b], [a, b])] += np.array([[g, -g], [-g, g]])
                I[[a, b]] += (-i, i)

            for k, a, b, v in els:
                match k:
                    case "R":
                        stamp(a, b, 1 / v)
                    case "C":
                        stamp(a, b, v / 1e-4, -v / 1e-4 * (old[a] - old[b]))
                    case "V":
                        G[4, a] = G[a, 4] = 1
                        I[4] = v
                    case "D":
                        vd = min(V[a] - V[b], 0.7)
                        g = v / 0.026 * math.exp(vd / 0.026)
                        stamp(a, b, g, v * math.expm1(vd / 0.026) - g * vd)
            new = np.r_[0, linalg.solve(G[1:, 1:], I[1:])]
            if np.allclose(new, V, rtol=1e-13, atol=1e-13):
                break
            V = new
        out += [V[3]]
    return np.mean(out)


# Queues, by discrete events
class Env:
    def __init__(self):
        self.now, self.q, self.c = 0, [], itertools.count()

    def process(self, g):
        heapq.heappush(self.q, (self.now, next(self.c), g))

    def run(self):
        while self.q:
            self.now, _, g = heapq.heappop(self.q)
            with contextlib.suppress(StopIteration):
                heapq.heappush(self.q, (self.now + next(g), next(self.c), g))


def waiting_time(x):
    env, rng, waits, free = Env(), random.Random(3), [], [0.0]

    def cust():
        t0 = env.now
        start = max(t0, free[0])
        free[0] = start + rng.expovariate(x[1])
        yield free[0] - t0
        waits.append(env.now - t0)

    def src():
        for _ in range(200):
            yield rng.expovariate(x[0])
            env.process(cust())

    env.process(src())
    env.run()
    return np.percentile(waits, 90) + sum(waits) / len(waits)


# Heat, as it was written in Fortran
N = 20
U = np.zeros(N + 1)
UN = np.zeros(N + 1)
ALPHA = 0.0
DT = 0.01
NSTEP = 0


def INIT(A):
    global ALPHA, NSTEP
    ALPHA = A
    NSTEP = 0
    for I in range(N + 1):
        U[I] = math.sin(math.pi * I / N)


def STEP():
    global U, UN, NSTEP
    for I in range(1, N):
        UN[I] = U[I] + ALPHA * DT * (U[I + 1] - 2 * U[I] + U[I - 1]) * N
    U, UN = UN, U
    NSTEP += 1


def conduction(x):
    INIT(x[0])
    while NSTEP < 40:
        STEP()
    print("%5d %12.5e" % (NSTEP, U[N // 2]))
    return U[N // 2]


# Gaussian processes, with descriptors and context managers
class Positive:
    def __set_name__(self, o, n):
        self.n = "_" + n

    def __get__(self, o, t=None):
        return self if o is None else math.exp(getattr(o, self.n))

    def __set__(self, o, v):
        setattr(o, self.n, math.log(v))


class Module(abc.ABC):
    def __setattr__(self, k, v):
        if isinstance(v, (int, float)):
            v = float(v)
        super().__setattr__(k, v)

    def __call__(self, *a):
        return self.forward(*a)


class Kern(Module):
    ell = Positive()

    def __init__(self, ell):
        self.ell = ell
        self.__amp = math.sqrt(ell)

    def forward(self, a, b):
        return self.__amp * np.exp(-0.5 * np.subtract.outer(a, b) ** 2 / self.ell**2)


@functools.singledispatch
def soft(v):
    return np.log1p(np.exp(v))


@soft.register
def _(v: float):
    return math.log1p(math.exp(v))


@contextlib.contextmanager
def scaled(k, f):
    old = k.ell
    k.ell = math.sqrt(f) * old
    try:
        yield math.tanh(old)
    finally:
        k.ell = old


class Timer:
    def __init__(self, w):
        self.w = w

    def __enter__(self):
        self.buf = np.zeros(2)
        self.buf[0] = self.w
        return self

    def __exit__(self, *e):
        self.buf[1] = math.cos(self.w)


def likelihood(x):
    t = np.linspace(0, 3, 12)
    y = np.sin(t)
    k = Kern(x[0])
    with scaled(k, x[1] + 1) as z, Timer(x[1]) as tm:
        K = k(t, t) + soft(x[1]) * np.eye(12)
    L = linalg.cho_factor(K, lower=True)
    return y @ linalg.cho_solve(L, y) + np.log(np.diag(L[0])).sum() + z + tm.buf.sum()


# Optics, with operators and exceptions
class Vec(typing.NamedTuple):
    x: float
    y: float

    def __add__(a, b):
        return Vec(a.x + b.x, a.y + b.y)

    def __mul__(a, k):
        return Vec(a.x * k, a.y * k)

    def __matmul__(a, b):
        return a.x * b.x + a.y * b.y

    def __abs__(a):
        return math.hypot(*a)

    def __invert__(a):
        return a * (1 / math.sqrt(a @ a))

    def __pos__(a):
        return Vec(math.fabs(a.x), a.y)

    def __eq__(a, b):
        return math.isclose(a.x, b.x)

    def __contains__(a, t):
        return math.hypot(a.x, a.y) > t

    def __bool__(a):
        return math.hypot(a.x, a.y) > 0


class Miss(Exception):
    pass


def hit(p, d, z, R):
    c = Vec(z + R, 0)
    oc = p + c * -1
    b = oc @ d
    disc = b * b - oc @ oc + R * R
    if disc < 0:
        raise Miss(disc)
    q = p + d * (-b - math.copysign(math.sqrt(disc), R))
    return q, ~(q + c * -1) * math.copysign(1, R)


def spot_size(x):
    ys = []
    for h in (1, 3, 6, 50):
        p, d, n = Vec(-5, h), Vec(1, 0), 1
        try:
            for z, R, n2 in ((0, x[0], x[2]), (4, x[1], 1)):
                p, nrm = hit(p, d, z, R)
                r = n / n2
                c = -(nrm @ d)
                d = +(d * r + nrm * (r * c - math.sqrt(1 - r * r * (1 - c * c))))
                n = n2
                assert d and 0.5 in d and not d == p
        except Miss as e:
            ys.append(1e-3 * e.args[0])
        else:
            ys.append(p.y + d.y / d.x * (40 - p.x))
    return math.sqrt(math.fsum(y**2 for y in ys))


# Diffusion, on a subclass of ndarray
class Field(np.ndarray):
    def __new__(cls, a, dx=1.0):
        o = np.asarray(a).view(cls)
        o.dx = dx
        return o

    def __array_finalize__(self, o):
        self.dx = getattr(o, "dx", 1.0)

    def lap(self):
        return (np.roll(self, 1) + np.roll(self, -1) - 2 * self) / self.dx**2


def diffusion(x):
    u = Field(np.sin(np.arange(9.0)), 0.9)
    for _ in range(5):
        u = u + x[0] * u.lap()
    return float((u**2).sum())


# Tracking, as it was written in MATLAB
def kalman(x):
    A = np.matrix([[1, 0.1], [-x[0], 1 - x[1] * 0.1]])
    H = np.matrix("1 0")
    P = np.matrix(np.eye(2))
    s = np.matrix(np.zeros((2, 1)))
    ll = 0
    for z in np.sin(np.arange(10)):
        s = A * s
        P = A * P * A.T + 0.01 * np.eye(2)
        S = H * P * H.T + 0.1
        K = P * H.T * S.I
        e = z - H * s
        s += K * e
        P = (np.eye(2) - K * H) * P
        ll += (e.T * S.I * e)[0, 0] + np.log(linalg.det(S))
    return ll


# Particles, in a structured array
def particles(x):
    ps = np.zeros(6, dtype=[("r", "f8", 2), ("v", "f8", 2), ("m", "f8"), ("kind", "U2")])
    ps["r"] = np.random.RandomState(0).rand(6, 2)
    ps["m"] = x[1]
    ps["kind"][::2] = "Ar"
    for _ in range(5):
        for p in ps:
            p["v"] -= x[0] * p["r"] / p["m"]
        ps["r"] += 0.1 * ps["v"]
    return (ps[ps["kind"] == "Ar"]["r"] ** 2).sum()


# Climate, with missing observations
def misfit(x):
    obs = np.ma.masked_less(np.random.RandomState(0).randn(6, 8), -1)
    w = np.cos(np.linspace(-1, 1, 6))[:, None]
    model = x[0] + x[1] * w * np.ones(8)
    err = model - obs
    return np.sqrt((w * err**2).mean()) + np.ma.sum(abs(err), axis=0).max() + err.compressed().std()


# Kinetics, from equations in text
@dataclass(order=True)
class Rx:
    k: float
    eq: str
    nu: dict = field(default_factory=lambda: defaultdict(float))

    def __post_init__(self):
        for side, sg in zip(self.eq.split("->"), (-1, 1)):
            for n, sp_ in re.findall(r"(\d*)([A-Z])", side):
                self.nu[sp_] += sg * int(n or 1)

    def rate(self, c):
        return self.k * functools.reduce(
            operator.mul, (c[s] ** -n for s, n in self.nu.items() if n < 0)
        )


def kinetics(x):
    args = argparse.Namespace(T=x[2])
    arr = lambda A: A * math.exp(-200 / vars(args)["T"])
    rx = sorted([Rx(arr(x[0]), "A+B->C"), Rx(arr(x[1]), "2C->D")])
    rx2 = [
        replace(r, k=asdict(Rx(r.k, r.eq, dict.fromkeys("ABCD", 0)))["k"], nu=defaultdict(float))
        for r in copy.deepcopy(rx)
    ]

    def rhs(t, y):
        c = dict(zip("ABCD", y))
        d = dict.fromkeys(c, 0.0)
        for r in rx2:
            for s, n in r.nu.items():
                d[s] += n * r.rate(c)
        return list(d.values())

    sol = integrate.solve_ivp(
        rhs, [0, 5], [1, 0.8, 0, 0], method="DOP853", rtol=1e-10, atol=1e-12, dense_output=True
    )
    logging.info("T=%g %s", args.T, json.dumps({"k": [float(r.k) for r in rx]}))
    Figure().subplots().plot(sol.t, sol.y.T)
    return -optimize.minimize_scalar(
        lambda t: -sol.sol(t)[2], bounds=(0, 5), method="bounded", options=dict(xatol=1e-10)
    ).fun


# Options and sweeps, with dicts keyed by numbers
def option(x):
    memo = {}

    def val(S, n):
        key = (round(S, 8), n)
        if key not in memo:
            memo[key] = (
                max(S - 100, 0)
                if n == 0
                else math.exp(-x[1]) * 0.5 * (val(S * x[0], n - 1) + val(S / x[0], n - 1))
            )
        return memo[key]

    return val(101.0, 8)


def sweep(x):
    res = {}
    for k in (x[0], 2 * x[0], 3.0):
        res[k] = math.sin(k * x[1])
    best = max(res, key=res.get)
    return best * res[best] + sum(res.values())


# Image registration
def registration(x):
    Y, Xx = np.mgrid[:32, :32]
    im = np.exp(-((Xx - 14) ** 2 + (Y - 17) ** 2 / 2) / 30)
    mv = ndimage.gaussian_filter(
        ndimage.rotate(ndimage.shift(im, x[:2]), np.degrees(x[2]), reshape=False, mode="nearest"),
        x[3],
    )
    lab, n = ndimage.label(mv > 0.2)
    sl = ndimage.find_objects(lab)[0]
    return ((mv - im)[sl] ** 2).sum() + np.hypot(*ndimage.center_of_mass(mv, lab, 1))


POINTS = {
    pendulum: [1.2, 9.8],
    rectifier: [1000.0, 1e-6],
    waiting_time: [1.0, 1.3],
    conduction: [0.7],
    likelihood: [0.7, 0.2],
    spot_size: [30.0, -45.0, 1.5],
    diffusion: [0.1, 0.5],
    kalman: [0.1, 0.5],
    particles: [0.1, 0.5],
    misfit: [0.1, 0.5],
    kinetics: [1.0, 0.4, 300.0],
    option: [1.1, 0.03],
    sweep: [1.1, 0.03],
    registration: [0.4, -0.3, 0.05, 1.5],
}


@pytest.mark.heavy(keep=2)
@pytest.mark.interpreted
@pytest.mark.filterwarnings("ignore::retrograd.InterpretedWarning", "ignore:the matrix subclass")
@pytest.mark.parametrize("f", POINTS)
def test_the_gradient_agrees_with_differences(f):
    x = np.array(POINTS[f])
    step = 1e-5 * x * np.cos(1.0 + np.arange(len(x)))
    value, gradient = rg.value_and_grad(f)(x)
    assert value == pytest.approx(f(x))
    assert gradient @ step == pytest.approx((f(x + step) - f(x - step)) / 2, rel=1e-4, abs=0)

"""Complexity-Guessing over Entropy-Elimination (Chen, Li and Qiao 2017, Algorithms 5 and 4)."""

from math import log

import numpy as np
from msgspec import Struct

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.published.parts.rounds import Round

C = log(100, 4)


class Guess(Struct):
    """Entropy-Elimination with the guess 100^t of H."""

    t: int
    r: int = 0
    complexity: float = 0.0
    """H_r."""
    samples: float = 0.0
    """T_r."""
    theta: float = 0.3
    shortfalls: dict[int, float] = {}

    def next_round(self, arms: Ints, delta: float) -> Round | None:
        """None rejects the guess."""
        self.r += 1
        t, r, guess, work = self.t, self.r, 100.0**self.t, len(arms) * 4.0**self.r
        self.samples += work * log(guess / (work * delta))
        if self.complexity + 4 * work >= guess or self.samples >= 100 * guess:
            return None
        thetas = self.theta, self.theta + (C * t - r) ** -2 / 10
        self.theta = thetas[1]
        return Round.begin(arms, r, delta / (50 * r * r * t * t), thetas, 4 * work / guess * delta**2)


class Guessing(Struct):
    """It asks for what `round` asks for, until `answer` is set."""

    arms: int
    delta: float
    guess: Guess
    round: Round
    answer: int | None = None

    @classmethod
    def begin(cls, arms: int, delta: float, t: int = 1) -> "Guessing":
        """At the first guess from t on that is not rejected at once."""
        while not (first := (guess := Guess(t)).next_round(np.arange(arms), delta)):
            t += 1
        return cls(arms, delta, guess, first)

    def take(self, reply: Floats) -> None:
        guess, ending = self.guess, self.round
        guess.shortfalls |= ending.take(reply)
        if not ending.done:
            return
        if len(ending.arms) == 1:
            self.answer = int(ending.arms[0])
            return
        if ending.elimination:
            guess.complexity += 4 * ending.entrants * 4.0**guess.r
        if following := guess.next_round(ending.arms, self.delta):
            self.round = following
        else:
            anew = self.begin(self.arms, self.delta, guess.t + 1)
            self.guess, self.round = anew.guess, anew.round

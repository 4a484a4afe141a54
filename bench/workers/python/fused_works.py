"""The jobs of the fusion rows as array expressions. Each has `replay`, `reset` before a sample and `count` after it."""

import numpy

PERIOD = 1021
TOLERANCE = 1e-5


class Chain:
    def __init__(self, fuser, nodes: int, _calls: int, elements: int) -> None:
        def accumulate(amounts, sums):
            for _ in range(nodes):
                sums += amounts

        self._ones, self._sums = (fuser.upload(numpy.ones(elements, numpy.int32)) for _ in range(2))
        self.replay, _ = fuser.capture(accumulate, self._ones, self._sums)

    def reset(self) -> None:
        self._sums[...] = 0

    def count(self) -> int:
        least, most = int(self._sums.min()), int(self._sums.max())
        return least if least == most else -1


class Steps:
    def __init__(self, fuser, nodes: int, _calls: int, elements: int) -> None:
        tanh = fuser.library.tanh

        def steps(x, z):
            for _ in range(nodes // 4):
                y = tanh(0.3 * x + z) + x
            return y

        x = numpy.arange(PERIOD) / PERIOD
        patterns = (x, 0.5 - x, numpy.tanh(0.3 * x + 0.5 - x) + x)
        arrays = [fuser.upload(numpy.resize(pattern.astype(numpy.float32), elements)) for pattern in patterns]
        self._x, self._z, self._expected = arrays
        self.replay, self._y = fuser.capture(steps, self._x, self._z)

    def reset(self) -> None:
        self._y[...] = float("nan")

    def count(self) -> int:
        return int((abs(self._y - self._expected) <= TOLERANCE).sum())


class Neighbours:
    def __init__(self, fuser, nodes: int, calls: int, elements: int) -> None:
        def shifted(roll, x, count):
            for _ in range(count):
                x = roll(x, -257) * 3 + x[:1] + 1
            return x

        roll = fuser.library.roll

        def shifts(x):
            x[...] = shifted(roll, x, nodes)

        first = numpy.arange(elements, dtype=numpy.int32)
        self._first, self._x = fuser.upload(first), fuser.upload(first)
        self._expected = fuser.upload(shifted(numpy.roll, first, nodes * calls))
        self.replay, _ = fuser.capture(shifts, self._x)

    def reset(self) -> None:
        self._x[...] = self._first

    def count(self) -> int:
        return int((self._x == self._expected).sum())


WORKS = {"chains": Chain, "steps": Steps, "neighbours": Neighbours}

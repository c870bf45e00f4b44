"""Seeded chance, with a taste of its own for each cluster."""

from random import Random


class Dice(Random):
    """If every feature were equally common everywhere, nearly every pod would fail on the first few filters.
    So each cluster draws how common each feature is in it, and often leaves one out altogether."""

    def __init__(self, seed, rates):
        super().__init__(seed)
        self._rates, self._variety = dict(rates), self.choice([0.25, 0.5, 0.75])

    def rate(self, feature):
        if feature not in self._rates:
            self._rates[feature] = self.choice([0.08, 0.2, 0.5]) if self.chance(self._variety) else 0
        return self._rates[feature]

    def uses(self, feature):
        return self.chance(self.rate(feature))

    def chance(self, probability):
        return self.random() < probability

    def pick(self, *choices):
        return self.choice(choices)

    def some(self, choices, least=1, most=2):
        return self.sample(list(choices), min(len(choices), self.randint(least, most)))

    def several(self, make, least=1, most=2):
        return [make() for _ in range(self.randint(least, most))]

    def maybe(self, probability, **fields):
        """Each of the fields, with that probability."""
        return {name: value for name, value in fields.items() if self.chance(probability)}

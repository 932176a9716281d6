import unittest

from shop.duration import minutes


class DurationTest(unittest.TestCase):
    def test_minutes(self):
        self.assertEqual(minutes("1h30m"), 90)
        self.assertEqual(minutes("2D 4H"), 3120)

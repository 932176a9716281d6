import unittest

from shop.split import split_bill


class SplitTest(unittest.TestCase):
    def test_split_bill(self):
        self.assertEqual(split_bill(100, 3), [34, 33, 33])
        self.assertEqual(split_bill(11, 4), [3, 3, 3, 2])

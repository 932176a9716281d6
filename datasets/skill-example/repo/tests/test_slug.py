import unittest

from shop.slug import slugify


class SlugTest(unittest.TestCase):
    def test_slugify(self):
        self.assertEqual(slugify("Tea & Coffee"), "tea-coffee")
        self.assertEqual(slugify(" Mugs! "), "mugs")

import unittest

from shop.pages import page_count


class PagesTest(unittest.TestCase):
    def test_page_count(self):
        self.assertEqual(page_count(21, 10), 3)
        self.assertEqual(page_count(20, 10), 2)
        self.assertEqual(page_count(0, 10), 1)

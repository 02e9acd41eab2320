"""The page on accuracy says what is executed."""

from collections import defaultdict

from support.running import CHECKOUT
from tools.coverage import tables


def test_the_documented_tables_are_current():
    page = (CHECKOUT / "docs" / "accuracy.md").read_text()
    rows = [line for line in tables(defaultdict(set)).splitlines() if line.startswith("| gfx")]
    assert len(rows) == 12
    for row in rows:
        without_what_is_checked = row.rsplit("|", 2)[0]
        assert without_what_is_checked in page

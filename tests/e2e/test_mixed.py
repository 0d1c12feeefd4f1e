"""The default cost beside stock, among services and Jobs, on the real scheduler's offers."""

from loadtests.bench import report
from loadtests.bench.mixed import FILLS, figures
from loadtests.mixed.cost import Cost
from loadtests.mixed.open_loop import run


def test_the_default_loses_less_than_stock_for_few_more_victims(plane):
    by_fill = run(plane, {"default": Cost("default")}, FILLS, seeds=range(8))
    preemptions = [each for found in by_fill.values() for each in found]
    found = list(figures("both fills", preemptions))
    assert len(preemptions) >= 50
    # One decision seldom takes two pods of one PDB, so stock may have no violation.
    assert all(each.baseline > 0 for each in found if each.group != "PDB violations")
    assert [each.is_met for each in found] == [True] * 6, report.markdown(found)

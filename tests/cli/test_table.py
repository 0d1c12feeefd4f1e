import pytest

from extender.tools.table import FIGURES, MARKDOWN, PLAIN, table

each_style = pytest.mark.parametrize("style", [PLAIN, FIGURES, MARKDOWN])
ROWS = [["web", 7], ["1e3", "01.50"]]


def test_each_style():
    assert list(table(["NAME", "CPUS"], ROWS)) == ["NAME   CPUS", "web    7", "1e3    01.50"]
    assert list(table(["NAME", "CPUS"], ROWS, FIGURES)) == ["NAME   CPUS", "web       7", "1e3   01.50"]
    assert list(table(["NAME", "CPUS"], ROWS[:1], MARKDOWN)) == [
        "| NAME | CPUS |",
        "|:-----|:-----|",
        "| web  | 7    |",
    ]


def test_the_header_or_the_rows_may_be_empty():
    assert list(table([], ROWS[:1])) == ["web   7"]
    assert list(table(["NAME", "PODS"], [])) == ["NAME   PODS"]
    assert list(table([], [])) == []


@each_style
def test_users_text_stays_text(style):
    name = "[red]:smile:[/]\x1b[2J\r\n\t\u2028"
    assert "".join(table([name], [[name]], style)).count(r"[red]:smile:[/]\x1b[2J\r\n\t\u2028") == 2


@each_style
def test_a_long_cell_is_whole_and_on_one_line(style, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    words = " ".join(["word"] * 500)
    *_, last = table(["A", "B"], [["x", words]], style)
    assert words in last

import pytest

from extender.kube.quantity import thousandths


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [
        ("0", 0),
        ("-0", 0),
        ("+2", 2000),
        (".5", 500),
        ("5.", 5000),
        ("100m", 100),
        ("1500u", 2),
        ("12n", 1),
        ("0.0001", 1),
        ("1k", 10**6),
        ("1E", 10**21),
        ("1E3", 10**6),
        ("25e-2", 250),
        ("1.5Gi", 1536 * 2**20 * 1000),
        ("8Ei", 2**63 * 1000),
        ("9007199254740993", 9007199254740993000),
        ("1e-999999999", 1),
        ("1e999999999", 10**203),
        pytest.param("0" * 9999 + "1Mi", 2**20 * 1000, id="padded"),
        pytest.param("1." + "0" * 9999, 1000, id="padded after the point"),
        pytest.param("1." + "0" * 9999 + "1", 1001, id="a little over"),
        pytest.param("1e+" + "0" * 9999 + "3", 10**6, id="a padded exponent"),
        pytest.param("1" + "0" * 9999 + "e-9999", 1000, id="a long way round"),
        (2, 2000),
        (0.1, 100),
    ],
)
def test_valid(quantity, expected):
    assert thousandths(quantity) == expected


@pytest.mark.parametrize(
    "quantity",
    [
        "",
        ".",
        "m",
        "1K",
        "1ki",
        "1GB",
        "1 Gi",
        "1e3Ki",
        "1e",
        "1_000",
        "1,5",
        "NaN",
        "Infinity",
        "٣",
        "1.2.3",
        "e3",
    ],
)
def test_invalid(quantity):
    with pytest.raises(ValueError, match="is not a quantity"):
        thousandths(quantity)


@pytest.mark.parametrize(
    ("quantity", "cause"), [("-1", "negative"), (True, "not a quantity"), ([], "not list")]
)
def test_other_refusals(quantity, cause):
    with pytest.raises(ValueError, match=cause):
        thousandths(quantity)

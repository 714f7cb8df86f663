import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ekshealth.eks.versions import (
    Minor,
    Skew,
    judge_skew,
    minor_of_image,
    newest_addon_version,
    parse_addon_version,
    parse_minor,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
minors = st.integers(10, 45).map(lambda minor: Minor(1, minor))


@pytest.mark.parametrize(
    "text", ["1.31", "31", "31+", "1.31+", "v1.31.2-eks-abc", "v1.31.2+k3s1", "v1.31.0-minimal-eksbuild.2", " 1.31\n"]
)
def test_spellings_of_one_minor(text):
    assert parse_minor(text) == Minor(1, 31)


@pytest.mark.parametrize("text", [None, "", "undefined", "1", "1.", "1.x", "1.31x", "20250915"])
def test_what_is_no_version(text):
    assert parse_minor(text) is None


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("v1.21.2-eksbuild.2", Minor(1, 21)),
        ("mirror:5000/eks/kube-proxy:v1.33.0-minimal-eksbuild.2@sha256:31", Minor(1, 33)),
        ("mirror:31/eks/kube-proxy", None),
        ("eks/kube-proxy@sha256:31", None),
        ("kube-proxy:latest", None),
        ("kube-proxy:31", None),
        ("kube-proxy:2024.1", None),
    ],
)
def test_minor_of_image(image, expected):
    assert minor_of_image(image) == expected


@pytest.mark.parametrize(
    ("component", "server", "skew"),
    [
        pytest.param("1.21", "1.25", Skew.BEYOND, id="R49"),
        ("1.22", "1.25", Skew.BEYOND),
        ("1.24", "1.26", Skew.AT_EDGE),
        ("1.25", "1.27", Skew.WITHIN),
        ("1.25", "1.28", Skew.AT_EDGE),
        pytest.param("1.28", "1.30", Skew.WITHIN, id="R50"),
        ("1.28", "1.31", Skew.AT_EDGE),
        ("1.28", "1.32", Skew.BEYOND),
        ("1.30", "1.30", Skew.WITHIN),
        ("1.31", "1.30", Skew.NEWER),
        ("1.9", "1.10", Skew.WITHIN),
    ],
)
def test_skew(component, server, skew):
    assert judge_skew(parse_minor(component), parse_minor(server)) is skew


def test_addon_versions_order_by_number():
    ordered = ["v1.9.3-eksbuild.11", "v1.19.0", "v1.19.0-minimal-eksbuild.2", "v1.19.0-eksbuild.10"]
    assert sorted([*ordered[2:], *ordered[:2]], key=parse_addon_version) == ordered
    assert newest_addon_version([*ordered, "latest"]) == "v1.19.0-eksbuild.10"
    assert newest_addon_version(["latest"]) is None


@seeded
@given(minors, st.integers(0, 5))
def test_the_edge_is_exactly_where_the_next_upgrade_breaks(component, lag):
    server = Minor(1, component.minor + lag)
    breaks_next = (
        judge_skew(component, server) is not Skew.BEYOND and judge_skew(component, server.next()) is Skew.BEYOND
    )
    assert (judge_skew(component, server) is Skew.AT_EDGE) == breaks_next


@seeded
@given(st.text() | st.text("v1230.+-eks"))
def test_whatever_is_read_prints_as_itself(text):
    version = parse_minor(text)
    assert version is None or parse_minor(str(version)) == version

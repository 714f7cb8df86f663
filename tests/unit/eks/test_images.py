import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ekshealth.eks.images import Image, parse_image
from ekshealth.eks.registries import ADDON_ACCOUNTS, addon_registry

SEEDED = settings(derandomize=True, max_examples=200, deadline=None, database=None)

words = st.text("abz019", min_size=1, max_size=5)
components = st.builds(str.join, st.sampled_from([".", "_", "__", "-", "---"]), st.lists(words, min_size=1, max_size=3))
repositories = st.lists(components, min_size=1, max_size=3).map("/".join)
registries = st.sampled_from(sorted(ADDON_ACCOUNTS)).map(lambda region: str(addon_registry(region)))
hosts = registries | st.sampled_from(["localhost", "localhost:5000", "[fd00::1]:443", "registry.example", "Registry"])
tags = st.none() | st.builds(str.__add__, st.sampled_from("v1_"), st.text("aZ09._-", max_size=127))
digests = st.none() | st.binary(min_size=32, max_size=32).map(lambda raw: f"sha256:{raw.hex()}")


@SEEDED
@given(st.builds(Image, hosts, repositories, tags, digests))
def test_the_parts_of_a_reference_come_back_as_they_went_in(image):
    assert parse_image(str(image)) == image


@SEEDED
@given(st.text(max_size=60) | st.text("a1./:@-_A[] \n", max_size=20))
def test_any_text_is_refused_or_kept_to_the_letter(text):
    image = parse_image(text)
    assert image is None or (str(image) == text and not any(letter.isspace() for letter in text))


@SEEDED
@given(registries, repositories)
def test_only_the_host_itself_makes_an_addon_image(registry, repository):
    assert str(parse_image(f"{registry}/{repository}").addon_host) == registry
    for reference in (f"cache.example/{registry}/{repository}", f"{registry}.corp.example/{repository}"):
        assert parse_image(reference).addon_host is None


@pytest.mark.parametrize("text", ["", "app:", "a//b", "host.example/App", "app:1\n", "app@sha256:abc", "${IMAGE}"])
def test_what_a_runtime_would_refuse(text):
    assert parse_image(text) is None


def test_a_first_part_that_could_be_a_repository_is_no_host():
    assert parse_image("library/busybox:1") == Image(None, "library/busybox", "1")

import pytest

from tests.e2e import seal


def test_the_real_node_refuses_a_clone_that_its_mounts_would_hide():
    seal.require_visible("/srv/ekshealth", "/var/library/ekshealth")
    with pytest.raises(SystemExit, match="must be outside /var/lib,"):
        seal.require_visible("/srv/ekshealth", "/var/lib/jenkins/ekshealth")

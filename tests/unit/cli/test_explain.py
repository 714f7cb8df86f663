from pathlib import Path

import pytest

from ekshealth import __version__
from ekshealth.codes import CATALOGUE
from tests.support.cli import invoke, unwrapped

# People's alerts and ignore rules name these, so none may go.
PROMISED = {
    "Images": "WrongRegistry ImagePullUnauthorized ImageNotFound RegistryUnreachable SandboxImageMissing",
    "Identity": """RoleAnnotationMissing RoleAnnotationMismatch IdentityNotInjected IdentityShadowed
        RunnerWrongServiceAccount RoleNotFound RoleTrustMismatch OIDCProviderMissing NodeRoleExposed""",
    "DNS": "StaleDNSAddress NodeDNSMismatch DNSProbeFailed CoreDNSUnavailable CorefileInvalid",
    "Nodes": "AMILookupInvalid AMIFamilyUnsupported NodeGroupUnhealthy VersionSkew",
    "Addons": """AddonUnavailable AddonMissingOnNode AddonIncompatible AddonPermissionDenied AddonFieldConflict
        PodAddressesExhausted""",
}


@pytest.mark.parametrize("family", PROMISED)
def test_every_promised_code_has_an_entry(family):
    assert set(PROMISED[family].split()) <= {code.name for code in CATALOGUE.values() if code.family == family}


def test_every_entry_is_listed_and_explained_whole():
    index = invoke("explain").stdout.split()
    for name, code in CATALOGUE.items():
        text = unwrapped(invoke("explain", name.lower()).stdout)
        assert name in index
        assert all(part and unwrapped(part) in text for part in (code.summary, code.cause, code.evidence, code.cure))


def test_the_findings_page_is_current():
    page = Path(__file__).parents[3] / "docs" / "findings.md"
    assert page.read_text() == invoke("explain", "-o", "markdown").stdout, "run `make generate`"


def test_a_misspelt_code_gets_a_suggestion():
    result = invoke("explain", "WrongRegistery")
    assert (result.exit_code, "Close to it: WrongRegistry" in result.stderr) == (2, True)


def test_codes_are_completed_in_a_shell():
    env = {"_EKSHEALTH_COMPLETE": "complete_bash", "COMP_WORDS": "ekshealth explain WrongR", "COMP_CWORD": "2"}
    assert invoke(env=env).stdout.split() == ["WrongRegistry"]


def test_version():
    assert invoke("--version").stdout == f"ekshealth {__version__}\n"

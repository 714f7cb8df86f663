"""Why an image would not pull, from the words of the kubelet, containerd or Docker."""

import re
from collections.abc import Iterator
from enum import StrEnum


class PullCause(StrEnum):
    NO_CREDENTIALS = "NoCredentials"  # the node sent none, or none that the registry knows (401)
    FORBIDDEN = "Forbidden"  # the registry knows the caller and refuses it (403)
    NOT_FOUND = "NotFound"
    WRONG_ARCHITECTURE = "WrongArchitecture"
    UNREACHABLE_NETWORK = "UnreachableNetwork"
    UNREACHABLE_DNS = "UnreachableDNS"
    UNREACHABLE_TLS = "UnreachableTLS"
    # The manifest was served and a layer was not. Usually an S3 endpoint policy; containerd words a missing
    # ecr:GetDownloadUrlForLayer the same way.
    LAYER_STORE_REFUSED = "LayerStoreRefused"
    RATE_LIMITED = "RateLimited"
    SANDBOX_IMAGE = "SandboxImage"
    INVALID_NAME = "InvalidName"
    UNKNOWN = "Unknown"

    @property
    def unreachable(self) -> bool:
        return self in (PullCause.UNREACHABLE_NETWORK, PullCause.UNREACHABLE_DNS, PullCause.UNREACHABLE_TLS)


# The first match wins, because the wordings overlap: the text for no credentials says "does not exist", the one for
# a wrong architecture ends in "not found", and a failed request for a token says "failed to authorize".
_WORDINGS = (
    (PullCause.SANDBOX_IMAGE, r"(get|pull) sandbox image|pod sandbox.{0,80}failed pulling image"),
    (PullCause.INVALID_NAME, r"invalid reference format|couldn't parse image|invalidimagename"),
    (
        PullCause.WRONG_ARCHITECTURE,
        r"no match for platform|no matching manifest for|no image found in (manifest|image)",
    ),
    (PullCause.RATE_LIMITED, r"toomanyrequests|too many requests|pull qps exceeded|rate exceeded|pull rate limit"),
    (PullCause.NO_CREDENTIALS, r"no basic auth credentials"),
    (PullCause.FORBIDDEN, r"not authorized to perform|authorization token has expired"),
    (PullCause.UNREACHABLE_DNS, r"no such host|server misbehaving|failure in name resolution|\blookup _"),
    (PullCause.UNREACHABLE_TLS, r"x509: |\btls: |http response to https client"),
    (
        PullCause.UNREACHABLE_NETWORK,
        r"i/o timeout|deadline exceeded|connection (refused|reset|timed out)|handshake timeout|no route to host"
        r"|network is unreachable|awaiting (response )?headers|while waiting for connection|\bdial tcp"
        r"|failed to do request(?!.{0,40}context canceled)",
    ),
    (
        PullCause.LAYER_STORE_REFUSED,
        r"<code>accessdenied|(failed to copy|httpreadseeker|pulling image configuration).{0,200}(\b403\b|forbidden)",
    ),
    (PullCause.UNKNOWN, r"\b5\d\d (internal server|bad gateway|service unavailable|gateway time)"),
    (PullCause.UNKNOWN, r"(content digest|secret|configmap) _ not found"),  # something else than the image is missing
    (PullCause.NO_CREDENTIALS, r"401 unauthorized|unauthorized: |authentication required|fetch anonymous token"),
    (
        PullCause.FORBIDDEN,
        r"403 forbidden|: forbidden|pull access denied|insufficient_scope|(?<!permission )\bdenied: |fetch oauth token",
    ),
    (
        PullCause.NOT_FOUND,
        r"_:? not found|404 not found|manifest unknown|name unknown|image not found|does not exist in the registry",
    ),
)
_RULES = tuple((cause, re.compile(wording)) for cause, wording in _WORDINGS)

_WORD_BEFORE_NAME = re.compile(r"(denied for|(?<!matching )manifest for|\[manifests|from host|lookup|repository) \S+")
_NAME_MARK = re.compile(r"""[/@]|\w[:.]\w|^\\*["'][^"']*["']""")
_XML_CODE = re.compile(r"(?:<|\\u003c)Code(?:>|\\u003e)(\w{1,64})")
_XML_START = re.compile(r"""["\\]{0,4}(?:<|\\u003c)(?:\?xml|Error\b)""")
_IMAGE = re.compile(r"""\b(?:image|image tag|image name|reference) \\*"([^"\\\s]+)\\*\"""", re.IGNORECASE)
_UNQUOTED_IMAGE = re.compile(r"(?:pull access denied for|(?<!matching )manifest for) ([^\s,]+)")
_URL = re.compile(r"""(https?://)(?:[^\s/"?]*@)?([^\s/"?\\]*)[^\s"]*?(?=\\{0,4}"|:?\s|:?$)""")
_QUERY = re.compile(r"""\?[^\s"]+?(?=\\{0,4}"|:?\s|:?$)""")
_WRAPPER = re.compile(
    r"(?:rpc error: code = \w+ desc = |ErrImagePull: |Error response from daemon: |Error: "
    r"|(?:(?:back-off|failed) pulling image|failed to (?:pull|pull and unpack|resolve) (?:reference|image))"
    r"""(?: \\*"[^"\s]*")?: |failed to create pod sandbox: """
    r"|pull access denied, repository does not exist or may require authorization: (?=.))",
    re.IGNORECASE,
)
_LONGEST_MESSAGE = 16_384
_LONGEST_SUMMARY = 240


def classify(message: str) -> PullCause:
    """The cause in a container's waiting message or a pod's Event. A bare back-off message has none: UNKNOWN."""
    return next(_causes(message), PullCause.UNKNOWN)


def beneath_sandbox(message: str) -> PullCause:
    """Why the sandbox image could not be fetched."""
    return next((cause for cause in _causes(message) if cause is not PullCause.SANDBOX_IMAGE), PullCause.UNKNOWN)


def _causes(message: str) -> Iterator[PullCause]:
    prose = _without_names(_one_line(message))
    return (cause for cause, rule in _RULES if rule.search(prose))


def image_in(message: str) -> str | None:
    """The image that the message is about, as first written there."""
    found = _IMAGE.search(message) or _UNQUOTED_IMAGE.search(message)
    return found[1] if found else None


def summarise(message: str) -> str:
    """The cause on one short line that is safe to publish: a layer's URL is pre-signed, so URLs keep only a host."""
    text = _QUERY.sub("", _URL.sub(r"\1\2", _one_line(message)))
    text = _WRAPPER.sub("", text).strip() or text
    if len(text) <= _LONGEST_SUMMARY:
        return text
    head = _LONGEST_SUMMARY // 3  # wrapped errors put the root cause last
    return f"{text[:head]} ... {text[head + 5 - _LONGEST_SUMMARY :]}"


def _one_line(message: str) -> str:
    text = " ".join("".join(c if c.isprintable() else " " for c in message[:_LONGEST_MESSAGE]).split())
    if body := _XML_START.search(text):  # S3's error documents can repeat the caller's token
        code = _XML_CODE.search(text, body.start())
        return text[: body.start()] + (f"<Code>{code[1]}</Code>" if code else "")
    return text


def _without_names(text: str) -> str:
    """Put `_` for every image, host, URL and digest, since those may spell anything."""
    words = [
        word if word == "i/o" or word.startswith("<code>") or not _NAME_MARK.search(word) else "_"
        for word in text.lower().split()
    ]
    return _WORD_BEFORE_NAME.sub(r"\1 _", " ".join(words))

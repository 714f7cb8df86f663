"""An environment in which no client can find the user's cluster, AWS account or proxy."""

import os
from collections.abc import Mapping

# Nothing listens on the discard port, so a client that is given no stand-in fails at once.
NOWHERE = "http://127.0.0.1:9"


def sealed(inherited: Mapping[str, str], aws_url: str = NOWHERE, kubeconfig: str = os.devnull) -> dict[str, str]:
    kept = {
        name: value
        for name, value in inherited.items()
        if not name.startswith(("AWS_", "KUBE", "HELM_")) and not name.lower().endswith("_proxy")
    }
    return kept | {
        "KUBECONFIG": kubeconfig,
        "KUBERC": "off",
        "AWS_ACCESS_KEY_ID": "sandbox",
        "AWS_SECRET_ACCESS_KEY": "sandbox",
        "AWS_ENDPOINT_URL": aws_url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
    }

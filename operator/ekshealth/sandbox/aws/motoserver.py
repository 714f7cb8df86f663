"""moto as a process of its own, because its state is global and its imports are slow. Run as a script."""

import json
import logging
import sys

# Loading all of AWS's managed policies would cost each reset a second.
_POLICY_PREFIXES = ("AmazonEKS", "AmazonEC2ContainerRegistry", "AmazonEBSCSI", "AdministratorAccess")


def main(region_prefix: str, partition: str) -> None:
    from moto.utilities import utils

    if partition not in utils.PARTITION_NAMES:  # before any backend reads the list
        utils.PARTITION_NAMES.append(partition)
        utils.REGION_PREFIX_TO_PARTITION[region_prefix] = partition

    from moto.iam import models
    from moto.iam.aws_managed_policies import aws_managed_policies_data
    from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    kept = {
        name: body for name, body in json.loads(aws_managed_policies_data).items() if name.startswith(_POLICY_PREFIXES)
    }
    vars(models)["aws_managed_policies_data"] = json.dumps(kept).replace("arn:aws:", f"arn:{partition}:")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, DomainDispatcherApplication(create_backend_app), threaded=True)
    print(f"listening on port {server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])

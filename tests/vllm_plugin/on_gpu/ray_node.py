"""Usage: ray_node.py ADDRESS ARGUMENT... This is `ray start`, less what looks beyond the cluster.

Even with the dashboard and usage statistics switched off, Ray asks clouds' metadata services where it runs
and reports that the statistics are off. Each of its processes also looks for a route to the internet.
"""

import os
import sys
from unittest import mock

from ray import _raylet
from ray._private import services
from ray._private.node import Node
from ray.scripts import scripts

UNUSED = -1
start_raylet = Node.start_raylet


def start_raylet_without_dashboard(node, *arguments, **keywords):
    """The raylet would give the dashboard's agent only 15 s to say this, which a busy machine can exceed."""
    for service in ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN"):
        name = getattr(_raylet, f"{service}_PORT_NAME")
        _raylet.persist_port(node.get_session_dir_path(), node.node_id, name, UNUSED)
    start_raylet(node, *arguments, **keywords)


if __name__ == "__main__":
    address, *arguments = sys.argv[1:]
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # so the node's other processes look for no route
    with (
        mock.patch.object(Node, "start_api_server"),
        mock.patch.object(Node, "start_ray_client_server"),
        mock.patch.object(Node, "start_raylet", start_raylet_without_dashboard),
        mock.patch.object(services, "node_ip_address_from_perspective", return_value=address),
    ):
        scripts.start(["--disable-usage-stats", f"--node-ip-address={address}", *arguments])

"""Usage: ray_node.py ADDRESS ARGUMENT... This is `ray start` for a node that joins a cluster.

Even if it is given its address, such a node looks for a route to the internet, and no option prevents that.
"""

import os
import sys
from unittest import mock

from ray._private import services
from ray.scripts import scripts

if __name__ == "__main__":
    address, *arguments = sys.argv[1:]
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # so the node's other processes look for no route
    with mock.patch.object(services, "node_ip_address_from_perspective", return_value=address):
        scripts.start(arguments)

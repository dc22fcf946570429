"""gRPC reflection into Istio EnvoyFilters.

Only `reflection`, `descriptors`, `any_types` and `rules` need the `grpc` extra.
"""

import importlib
import os

from adapters.core.errors import BadSetting


def require_extra(wanted_by: str) -> None:
    """Call this before importing a module that needs the extra."""
    # gRPC's core would report each failed handshake on standard error, outside our log.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        importlib.import_module("adapters.controllers.transcoding.descriptors")
    except ImportError as error:
        raise BadSetting(
            f"{wanted_by} needs the extra svcmirror[grpc] ({error}): "
            "in the project's folder, run pip install '.[grpc]'"
        ) from error

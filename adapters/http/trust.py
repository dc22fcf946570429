"""Verifies a server's chain and name alike on every Python.

From 3.13 on, urllib3's own context also demands key identifiers, which many private CAs lack.
"""

import ssl
from typing import Any

from urllib3 import HTTPSConnectionPool
from urllib3.connection import HTTPSConnection
from urllib3.util import create_urllib3_context


def apply_to(pool: HTTPSConnectionPool) -> None:
    connection: Any = pool.ConnectionCls
    pool.ConnectionCls = type(connection.__name__, (_Verifying, connection), {})


class _Verifying(HTTPSConnection):
    def connect(self) -> None:
        # A context for each connection, or a CA that was rotated out would stay trusted.
        self.ssl_context = context = create_urllib3_context()
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The CA need not be a root.
        super().connect()

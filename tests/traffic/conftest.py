from tests.eureka.conftest import app, instance, registry, to_eureka  # noqa: F401
from tests.imports.conftest import imports, in_consul, in_eureka, in_servicecomb, prefix, registries  # noqa: F401

"""An instance's share of its service's calls."""

from adapters.core.foreign import ForeignInstance

MAX_WEIGHT = 65535  # Consul's limit. Envoy refuses a locality whose weights overflow 32 bits.


def weight_of(instance: ForeignInstance) -> int:
    """1 unless it states a positive whole number, as for Spring Cloud LoadBalancer and Istio."""
    weight = instance.weight
    if weight is None:
        try:
            weight = int(instance.metadata.get("weight", "1"))
        except ValueError:
            weight = 1
    return min(max(weight, 1), MAX_WEIGHT)

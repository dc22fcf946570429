"""Services that workloads declare in `SERVICE_<port>_<ATTR>` keys, as kube2consul read them."""

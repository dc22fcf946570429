"""Imports the services of registries into the cluster, as ServiceEntries or as Services.

The folders are the steps from a registry's listing to the written objects:

1. discovery: `ForeignService` -> `DiscoveredService`, checked and in the cluster's terms.
2. merging: adds the endpoints that stay though unlisted, joins the registries by name, and
   adds this cluster's Pods.
3. naming: the object's name, its host and its addresses.
4. rendering: ports and endpoints -> manifests.
5. writing: manifests -> API calls, in an order that loses no endpoint.

view.py runs them for the mirror actor, and config.py holds what the options decide.
"""

"""Netflix Eureka, as Spring Cloud or Netflix's own WAR serves it."""

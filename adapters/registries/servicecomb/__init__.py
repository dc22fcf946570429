"""Apache ServiceComb's service-center, through its v4 API."""

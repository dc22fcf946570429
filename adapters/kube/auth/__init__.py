"""Where the API server is and how to log in: kubeconfig, plugins and service accounts."""

"""Step 2: merges the listings with the stored objects, and decides what stays though unlisted."""

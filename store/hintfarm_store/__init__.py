"""Every Redis key and script of a farm: blobs, results, jobs and leases."""

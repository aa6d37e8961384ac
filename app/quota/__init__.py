"""Pure arithmetic: footprints of manifests, and the usage ledger."""

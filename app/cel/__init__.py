"""CEL predicates, evaluated in a worker process."""

# It names no store or keytab, so the binary accepts it as it is.
clusters:
  east: {brokers: [east:9092]}
  west: {brokers: [west:9092]}
mirrors:
  - {source: east, targets: [west], whitelist: orders}

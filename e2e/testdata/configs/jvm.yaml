# A client whose credentials come from the options of Java's virtual machine.
clusters:
  east: {properties: client-kerberos.properties}
  west: {brokers: [west:9092]}
mirrors:
  - {source: east, targets: [west], whitelist: orders}

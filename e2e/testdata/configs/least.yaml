# As few keys as each section takes, so that the defaults show.
clusters:
  east:
    brokers: [east:9092]
    tls: {ca: ca.pem}
    sasl: {mechanism: gssapi, principal: mirror@EXAMPLE.COM, keytab: mirror.keytab}
  west: {brokers: [west:9092]}
mirrors:
  - {source: east, targets: [west], whitelist: orders}
classes:
  - {name: all, topics: '.*'}
heartbeats:
  - {source: east, target: west}

# The security keys of Kafka's client files. Those that exclude each other have a file each.
clusters:
  stores: {properties: client-stores.properties}
  pem: {properties: client-pem.properties}
  librdkafka: {properties: client-librdkafka.properties}
  librdkafka-pem: {properties: client-librdkafka-pem.properties}
  librdkafka-kerberos: {properties: client-librdkafka-kerberos.properties}
mirrors:
  - {source: stores, targets: [pem], whitelist: orders}

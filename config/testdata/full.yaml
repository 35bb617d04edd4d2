# Every key that can stand beside the others, each away from its default.
fleet_grace: 20s
fleet: dr
memory: 1GiB
clusters:
  west:
    brokers: [west-1.example:9093, SSL://west-2.example:9093]
    rack: a
    client_id: mirror
    tls: {ca: /ca.pem, cert: /cert.pem, key: /key.pem, key_password: hunter2, verify_hostname: false, protocols: TLSv1.3}
    sasl: {mechanism: scram-sha-512, username: mirror, password: hunter2}
  east:
    brokers: east.example:9093
    tls:
      truststore: /trust.jks
      truststore_password: hunter2
      keystore: /key.jks
      keystore_password: hunter2
      cipher_suites: TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384
    sasl:
      mechanism: oauthbearer
      token_url: https://login.example/token
      token_ca: /token.jks
      token_ca_password: hunter2
      client_id: mirror
      client_secret: hunter2
      scope: kafka
      extensions: {logicalCluster: one}
  north:
    brokers: north.example:9092
    sasl: {mechanism: gssapi, principal: mirror@EXAMPLE.COM, keytab: /m.keytab, service_name: broker, krb5_config: /krb5.conf}
mirrors:
  - source: east
    targets: [west]
    whitelist: 'orders\..*'
    blacklist: [orders.tmp, orders.test]
    rename: '{source}.{topic}'
    start: group:old
    start_otherwise: latest
    max_bandwidth: 20MB
    on_loss: halt
    on_refusal: skip
    refresh_interval: 2s
    groups: '*'
    groups_blacklist: console-.*
    move_groups: false
    commit_group: old
    compression: zstd
    compression_level: 3
    partitioning: auto
    internal_topics: true
    forward_copies: true
    sync_settings: overwrite
    exclude_settings: retention.ms
    sync_acls: true
    replication_factor: 3
    mm2: {alias: '""', offsets_topic: offsets, checkpoints_topic: checkpoints, group: workers, emit_checkpoints: true}
  - {source: east, targets: north, whitelist: clicks, start: 2026-01-31T08:00:00.5Z}
classes:
  - name: clicks
    topics: clicks
    priority: -1
    compression: lz4
    compression_level: 2
    spool_dir: /clicks
    target_configs: {retention.ms: 86400000, cleanup.policy: [compact, delete]}
    cleanup_policy: [compact, delete]
    retention: 7d
    retention_bytes: 1GB
    undelivered: drop
    max_age: 30d
    min_cleanable_dirty_ratio: 0
    min_compaction_lag: 0s
    max_compaction_lag: 1h
    delete_retention: 0s
  - {name: kept, topics: '*', retention: forever, cleanup_policy: delete}
spool: {dir: /spool, max_bytes: 1.5TB, segment_bytes: 1MiB, retention_check_interval: 1m}
cleaner: {threads: 2, dedupe_buffer: 1MiB, max_io: 10MB}
http: {listen: 'off', cert: /http.pem, key: /http.key, username: admin, password: hunter2, profiling: true}
metrics: {partitions: true, interval: 10s, graphite: graphite.example:2003, graphite_prefix: dr, csv_dir: /csv, log: true}
heartbeats:
  - {source: east, target: west, interval: 5s}

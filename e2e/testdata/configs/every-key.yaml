# Every key, with a value that is not its default.
clusters:
  east:
    brokers: [east-1:9092, east-2:9092]
    client_id: east-client
    rack: rack-1
    tls:
      ca: ca.pem
      cert: cert.pem
      key: key.pem
      key_password: for-the-key
      verify_hostname: false
      protocols: [TLSv1.2]
      cipher_suites: [TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384]
    sasl: {mechanism: scram-sha-512, username: mirror, password: '${env:KAFKA_PASSWORD}'}
  west:
    brokers: [west:9092]
    tls:
      keystore: keystore.p12
      keystore_password: for-the-keystore
      truststore: truststore.jks
      truststore_password: for-the-truststore
    sasl:
      mechanism: oauthbearer
      token_url: https://login.example.com/token
      token_ca: token-ca.jks
      token_ca_password: for-the-token-ca
      client_id: oauth-client
      client_secret: '${file:testdata/configs/secret.txt}'
      scope: kafka
      extensions: {logicalCluster: lkc-1}
  north:
    brokers: [north:9092]
    sasl:
      mechanism: gssapi
      principal: mirror@EXAMPLE.COM
      keytab: mirror.keytab
      service_name: broker
      krb5_config: krb5.conf
mirrors:
  - source: east
    targets: [west]
    whitelist: 'orders\..*'
    blacklist: 'orders\.test'
    internal_topics: true
    forward_copies: true
    groups: 'billing.*'
    groups_blacklist: billing-test
    move_groups: false
    rename: '{source}.{topic}'
    start: group:old-mirror
    start_otherwise: latest
    commit_group: new-mirror
    partitioning: key
    on_refusal: skip
    sync_settings: overwrite
    exclude_settings: retention.ms
    sync_acls: true
    replication_factor: 3
    mm2: {alias: dc1, offsets_topic: offsets, checkpoints_topic: checkpoints, group: workers, emit_checkpoints: true}
    compression: zstd
    compression_level: 7
    max_bandwidth: 10MiB
    on_loss: halt
    refresh_interval: 2s
  - {source: west, targets: [north], whitelist: clicks, start: '2026-01-31T08:00:00Z', partitioning: auto, sync_settings: 'off'}
  - {source: north, targets: [east, west], whitelist: logs, start: latest}
classes:
  - name: clicks
    topics: 'clicks.*'
    priority: -5
    compression: gzip
    compression_level: 4
    spool_dir: /mnt/slow
    target_configs: {retention.ms: '86400000'}
    cleanup_policy: [compact, delete]
    retention: 7d
    retention_bytes: 20GB
    undelivered: drop
    max_age: 30d
    min_cleanable_dirty_ratio: 0.25
    min_compaction_lag: 1m
    max_compaction_lag: 12h
    delete_retention: 2d
  - {name: archive, topics: 'orders.*', retention: forever}
spool: {dir: /var/lib/mirrord, max_bytes: 1GiB, segment_bytes: 8MiB, retention_check_interval: 5s}
cleaner: {threads: 2, dedupe_buffer: 16MiB, max_io: 50MiB}
memory: 512MiB
http: {listen: '127.0.0.1:9000', cert: http-cert.pem, key: http-key.pem, username: admin, password: for-http, profiling: true}
metrics: {partitions: true, interval: 10s, graphite: 'graphite:2003', graphite_prefix: mirrors, csv_dir: figures, log: true}
fleet: blue
fleet_grace: 20s
heartbeats:
  - {source: east, target: west, interval: 3s}

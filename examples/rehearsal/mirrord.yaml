# The mirror in docker-compose.yml.
clusters:
  east: {brokers: [east:9092]}
  west: {brokers: [west:9092]}
mirrors:
  - source: east
    targets: [west]
    whitelist: orders
    groups: billing
    refresh_interval: 1s
spool: {dir: /var/lib/mirrord}
http: {listen: '0.0.0.0:9464'}

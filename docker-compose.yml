# Two clusters with mirrord between them. `make rehearsal` runs a disaster drill on
# this; `docker compose --profile demo up` just lets traffic flow.
name: mirrord

x-broker: &broker
  KAFKA_NODE_ID: 1
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
  KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
  KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
  KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
  KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0

x-kafka: &kafka
  image: apache/kafka:4.3.1

x-healthy: &healthy
  healthcheck:
    test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server localhost:9092
    interval: 5s
    timeout: 20s
    retries: 30

services:
  east:
    <<: [*kafka, *healthy]
    environment:
      <<: *broker
      CLUSTER_ID: AeastEastEastEastEastA
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://east:9092
    networks: [east]

  west:
    <<: [*kafka, *healthy]
    environment:
      <<: *broker
      CLUSTER_ID: AwestWestWestWestWestA
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://west:9092
    networks: [west]

  mirrord:
    build: .
    container_name: mirrord
    command: [run]
    environment:
      MIRRORD_CONFIG: /etc/mirrord.yaml
    volumes:
      - ./examples/rehearsal/mirrord.yaml:/etc/mirrord.yaml:ro
      - spool:/var/lib/mirrord
    ports: ["127.0.0.1:9464:9464"]
    networks: [east, west]

  # The drill runs these two with its own arguments.
  traffic:
    <<: *kafka
    profiles: [demo]
    entrypoint: [/opt/kafka/bin/kafka-run-class.sh]
    command: org.apache.kafka.tools.VerifiableProducer --bootstrap-server east:9092 --topic orders --throughput 100
    networks: [east, west]

  consumer:
    <<: *kafka
    profiles: [demo]
    entrypoint: [/opt/kafka/bin/kafka-run-class.sh]
    command: org.apache.kafka.tools.consumer.ConsoleConsumer --bootstrap-server east:9092 --topic orders --group billing --from-beginning
    networks: [east, west]

networks:
  east:
  west:

volumes:
  spool:

# A farm on one host. See docs/operations.md.
name: hintfarm

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-hintfarm: &hintfarm
  <<: *hardened
  image: hintfarm
  # Only the gateway has `build`, so the others must not look for the image in a registry.
  pull_policy: never
  env_file: secrets/generated/redis.env
  tmpfs: [/tmp]
  networks: [farm]

x-worker: &worker
  <<: *hintfarm
  command: [hintfarm, worker]
  environment:
    HINTFARM_BLOB_STORE: /blobs
    HINTFARM_SLOTS: "2"
    HINTFARM_MEMORY_LIMIT: 4GiB
    HINTFARM_SCRATCH: /scratch
    HINTFARM_HEALTH_FILE: /tmp/healthy
  volumes: [/scratch, "blobs:/blobs"]
  # Each slot may use the memory limit, beside about 400 MiB of its own.
  mem_limit: 9g
  cpus: 2
  # A running step may finish first. One that takes longer is run again by another worker.
  stop_grace_period: 5m
  healthcheck:
    test: [CMD, sh, -c, "find /tmp/healthy -mmin -1 | grep -q ."]
    interval: 10s
    start_period: 30s
  depends_on:
    redis: {condition: service_healthy}

services:
  redis:
    <<: *hintfarm
    command:
      - redis-server
      - /run/secrets/redis-auth.conf
      - --bind
      - 0.0.0.0
      - --port
      - "6379"
      - --dir
      - /data
      - --appendonly
      - "yes"
      - --save
      - ""
      - --maxmemory
      - 4gb
      # Evicts cached results, which expire, and never live jobs, which do not.
      - --maxmemory-policy
      - volatile-lru
    secrets: [redis-auth.conf]
    volumes: ["redis:/data"]
    # Rewriting the append-only file forks the server, which can double its memory.
    mem_limit: 8g
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s
      start_period: 2m

  gateway:
    <<: *hintfarm
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [hintfarm, gateway]
    environment:
      HINTFARM_BLOB_STORE: /blobs
      HINTFARM_BLOB_STORE_SIZE: 50GiB
      HINTFARM_LISTEN: 0.0.0.0:7411
      HINTFARM_ADMIN_LISTEN: 0.0.0.0:7412
      HINTFARM_GATEWAY_TLS_CERT: /run/secrets/tls.crt
      HINTFARM_GATEWAY_TLS_KEY: /run/secrets/tls.key
      HINTFARM_TENANTS: /run/secrets/tenants.toml
      HINTFARM_DRAIN_SECONDS: "20"
    secrets: [tls.crt, tls.key, tenants.toml]
    volumes: ["blobs:/blobs"]
    networks: [farm, outside]
    ports: ["${HINTFARM_PUBLISH:-127.0.0.1:7411}:7411"]
    mem_limit: 1g
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:7412/readyz')"]
      interval: 10s
      start_period: 30s
    depends_on:
      redis: {condition: service_healthy}

  worker: *worker

  worker-3-13:
    <<: *worker
    profiles: [two-compilers]
    image: hintfarm-iree-3.13
    build: {context: .., dockerfile: deploy/Dockerfile, args: {IREE_VERSION: 3.13.0}}

  prometheus:
    <<: *hardened
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/hintfarm/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes: ["./monitoring:/etc/hintfarm:ro", "prometheus:/prometheus"]
    networks: [outside]

  grafana:
    <<: *hardened
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
    tmpfs: [/tmp]
    volumes:
      - ./monitoring/grafana:/etc/grafana/provisioning:ro
      - grafana:/var/lib/grafana
    networks: [outside]
    ports: ["127.0.0.1:3000:3000"]

networks:
  # Workers and Redis have no way out of the host.
  farm: {internal: true}
  outside: {}

volumes:
  blobs: {}
  grafana: {}
  prometheus: {}
  redis: {}

secrets:
  redis-auth.conf: {file: secrets/generated/redis-auth.conf}
  tenants.toml: {file: secrets/generated/tenants.toml}
  tls.crt: {file: secrets/generated/tls.crt}
  tls.key: {file: secrets/generated/tls.key}

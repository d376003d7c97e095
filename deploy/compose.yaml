# Three nodes and two routers behind a load balancer, on one machine. See docs/operations/deploy.md.

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "5"}

x-terse: &terse
  <<: *confined
  image: ${TERSE_IMAGE:-terse:local}
  networks: [cluster]

x-settings: &settings
  TERSE_SECRET: ${TERSE_SECRET:?set it in deploy/.env to the output of `openssl rand -hex 32`}
  TERSE_JOIN: node-1:7000,node-2:7000,node-3:7000

x-server: &server
  <<: *terse
  restart: unless-stopped
  stop_grace_period: 30s
  healthcheck:
    # The image has no HTTP client.
    test:
      - CMD
      - bash
      - -c
      - exec 3<>/dev/tcp/127.0.0.1/9000 && printf 'GET /-/ready HTTP/1.0\r\n\r\n' >&3 && grep -qx ready <&3
    interval: 5s
    timeout: 3s
    start_period: 1m

x-node: &node
  <<: *server
  environment:
    <<: *settings
    TERSE_DATA: /var/lib/terse/node
    TERSE_LISTEN: 0.0.0.0:7000
    TERSE_METRICS_LISTEN: 0.0.0.0:9000
    TERSE_MEMORY: ${TERSE_MEMORY:-}

x-router: &router
  <<: *server
  command: [router]
  environment:
    <<: *settings
    TERSE_LISTEN: 0.0.0.0:8080
    TERSE_METRICS_LISTEN: 0.0.0.0:9000
    TERSE_BASE_URL: ${TERSE_BASE_URL:-}
    TERSE_CACHE_SIZE: ${TERSE_CACHE_SIZE:-}
    # Docker picks the network's addresses from these, and only the balancer brings requests into it.
    TERSE_TRUSTED_PROXIES: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
    # This is long enough for the balancer to see that a stopping router is not ready.
    TERSE_STOP_DELAY: 3s

services:
  node-1:
    <<: *node
    command: [node, --advertise, "node-1:7000"]
    volumes: ["node-1:/var/lib/terse"]
    # The other services use the image that this one builds.
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${TERSE_BASE_IMAGE:-debian:bookworm-slim}
        BUILDER: ${TERSE_BUILDER_IMAGE:-rust:1.95-bookworm}
  node-2:
    <<: *node
    command: [node, --advertise, "node-2:7000"]
    volumes: ["node-2:/var/lib/terse"]
  node-3:
    <<: *node
    command: [node, --advertise, "node-3:7000"]
    volumes: ["node-3:/var/lib/terse"]

  # `up` must never create a cluster: after lost volumes, an empty one would answer 404 for every
  # link and refuse a restore. These three run only by name, as in `docker compose run --rm init`.
  init:
    <<: *terse
    profiles: [init]
    command: [init, --nodes, "node-1:7000,node-2:7000,node-3:7000"]
    environment:
      <<: *settings
      TERSE_ADMIN_KEY: ${TERSE_ADMIN_KEY:?set it in deploy/.env to the output of `openssl rand -hex 24`}
  backup:
    <<: *terse
    profiles: [backup]
    entrypoint: [terse, backup]
    environment: *settings
    # A backup may be in S3.
    networks: [cluster, outside]
  restore:
    <<: *terse
    profiles: [restore]
    entrypoint: [terse, restore, --nodes, "node-1:7000,node-2:7000,node-3:7000"]
    environment: *settings
    networks: [cluster, outside]

  continuous-backup:
    <<: *terse
    profiles: [continuous-backup]
    command: [backup, "${TERSE_BACKUP_TO:-/backups/cluster-1}", --follow, --keep, "${TERSE_BACKUP_KEEP:-7d}"]
    environment: *settings
    # This is a folder of the host, since `down --volumes` would delete a volume along with the nodes'.
    volumes: ["${TERSE_BACKUP_FOLDER:-/var/backups/terse}:/backups"]
    networks: [cluster, outside]
    restart: unless-stopped

  router-1: *router
  router-2: *router

  balancer:
    <<: *confined
    image: ${TERSE_HAPROXY_IMAGE:-haproxy:3.2}
    entrypoint: [haproxy, -W, -db, -f, /etc/haproxy/haproxy.cfg]
    user: haproxy
    volumes: ["./haproxy.cfg:/etc/haproxy/haproxy.cfg:ro"]
    ports: ["${TERSE_PUBLISH:-127.0.0.1:8080}:8080"]
    networks: [cluster, outside]
    depends_on: [router-1, router-2]
    restart: unless-stopped

  prometheus:
    <<: *confined
    profiles: [monitoring]
    image: ${TERSE_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    entrypoint:
      - prometheus
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.size=5GB
    user: nobody
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["${TERSE_PUBLISH_PROMETHEUS:-127.0.0.1:9090}:9090"]
    networks: [cluster, outside]
    restart: unless-stopped

  grafana:
    <<: *confined
    profiles: [monitoring]
    image: ${TERSE_GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    environment:
      # Anyone who reaches the port can view the dashboard, and nobody can sign in to change it.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/terse/dashboard.json
    volumes:
      - ./grafana/dashboard.json:/etc/terse/dashboard.json:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/terse.yml:ro
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/terse.yml:ro
      - grafana:/var/lib/grafana
    tmpfs: [/tmp]
    ports: ["${TERSE_PUBLISH_GRAFANA:-127.0.0.1:3000}:3000"]
    networks: [outside]
    restart: unless-stopped

networks:
  cluster: {internal: true}
  outside: {}

volumes:
  node-1: {}
  node-2: {}
  node-3: {}
  prometheus: {}
  grafana: {}

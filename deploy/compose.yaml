# Serves a workspace on this machine. docs/containers.md says how to build the image and write the two keys.
#   IMAGE=ltr-search:VERSION WORKSPACE=~/shop OWNER=$(id -u):$(id -g) docker compose up
name: ltr

services:
  search:
    image: ${IMAGE:?name the image that bentoml containerize made}
    user: ${OWNER:?give the uid and gid that own the workspace}
    # ltr reads its keys from the environment, and Compose gives secrets as files.
    command:
      - sh
      - -ec
      - |
        LTR_PUBLIC_KEY=$$(cat /run/secrets/public_key)
        LTR_ADMIN_KEY=$$(cat /run/secrets/admin_key)
        export LTR_PUBLIC_KEY LTR_ADMIN_KEY
        exec bentoml serve "$$BENTO_PATH"
    secrets: [public_key, admin_key]
    environment:
      LTR_WORKSPACE: /workspace
      LTR_WORKERS: "2"
      BENTOML_HOME: /dev/shm/bentoml # the workers map their metrics from files there
      NUMBA_CACHE_DIR: /tmp/numba
    volumes:
      - type: bind
        source: ${WORKSPACE:?name the folder that holds ltr.toml}
        target: /workspace
        bind: { create_host_path: false }
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      # The image has no curl.
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:3000/readyz')"]
      start_period: 5m
      interval: 10s
      timeout: 5s
      retries: 3
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: ["/tmp:mode=1777"]
    shm_size: 256m
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

secrets:
  public_key:
    file: ${KEYS:-~/.config/ltr}/public_key
  admin_key:
    file: ${KEYS:-~/.config/ltr}/admin_key

# Builds the sandbox image, and opens a shell in it under the limits that git-pcc applies:
#   docker compose -f docker/compose.yaml run --rm sandbox
# git-pcc does not use this file, and nothing of a repository is mounted here.
services:
  sandbox:
    image: git-pcc-sandbox:latest
    build:
      context: .
      args:
        BASE_IMAGE: ${BASE_IMAGE:-debian:trixie-slim}
    user: "65532:65532"
    environment:
      HOME: /tmp
    working_dir: /tmp
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    network_mode: none
    mem_limit: 4g
    cpus: 2
    pids_limit: 2048
    tmpfs:
      - /tmp:exec,mode=1777

# The sandbox image. `git pcc sandbox image` builds it, and --base names another Debian or Ubuntu
# image to start from. git-pcc sets the user, the entry point and the mounts when it runs it.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

ARG PACKAGES="build-essential ca-certificates curl git jq less nodejs npm procps python3 python3-pip python3-venv ripgrep"
RUN if [ -n "$PACKAGES" ]; then \
      apt-get update \
      && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $PACKAGES \
      && rm -rf /var/lib/apt/lists/*; \
    fi

# Anthropic's wheel holds Claude Code as one executable. With no version, the image has no agent of its own.
ARG CLAUDE_SDK_VERSION=0.2.205
RUN if [ -n "$CLAUDE_SDK_VERSION" ]; then \
      python3 -m pip install --no-cache-dir --no-deps --only-binary :all: --target /opt/sdk "claude-agent-sdk==$CLAUDE_SDK_VERSION" \
      && install -m 755 /opt/sdk/claude_agent_sdk/_bundled/claude /usr/local/bin/claude \
      && rm -rf /opt/sdk \
      && claude --version; \
    fi

# Work leaves a sandbox through git, so an image without it is of no use.
RUN git --version

USER 65532:65532
CMD ["/bin/sh"]

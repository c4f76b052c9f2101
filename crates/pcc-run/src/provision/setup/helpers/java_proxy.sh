#!/bin/sh
# Runs Maven or Gradle through the sandbox's proxy. Java does not read HTTPS_PROXY.
set -eu
program=$1
shift
[ -n "${HTTPS_PROXY:-}" ] || exec "$program" "$@"

port=${HTTPS_PROXY##*:}
for protocol in http https; do
    JAVA_TOOL_OPTIONS="${JAVA_TOOL_OPTIONS:-} -D$protocol.proxyHost=127.0.0.1 -D$protocol.proxyPort=$port"
done
export JAVA_TOOL_OPTIONS

case $program in
*mvn | *mvnw)
    # Maven takes a proxy only from its settings.
    settings=$(mktemp)
    cat >"$settings" <<XML
<settings><proxies><proxy>
  <id>sandbox</id><protocol>http</protocol><host>127.0.0.1</host><port>$port</port>
  <nonProxyHosts>localhost|127.0.0.1</nonProxyHosts>
</proxy></proxies></settings>
XML
    exec "$program" --global-settings "$settings" "$@"
    ;;
*) exec "$program" "$@" ;;
esac

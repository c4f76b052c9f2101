#!/bin/sh
set -e
# shellcheck source=/dev/null
. ./shop.sh
sed -n 's/() {.*//p' shop.sh | while read -r name; do
    "$name" >/dev/null
done

#!/bin/sh
set -e
sed 's/^price()/net_price()/' base.sh >new
mv new base.sh
git commit -qam "Rename price to net_price"

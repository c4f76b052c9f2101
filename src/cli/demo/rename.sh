#!/bin/sh
set -e
sed 's/^price()/net_price()/' shop.sh >new
mv new shop.sh
git commit -qam "Rename price to net_price"

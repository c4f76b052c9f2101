#!/bin/sh
# Adds a fee named $1.
set -e
echo "RATE_$1=${#1}" >"$1.sh"
{
    echo ". ./base.sh"
    echo ". ./$1.sh"
    tail -n +2 shop.sh
    echo
    echo "$1_fee() { price; echo \"\$RATE_$1\"; }"
} >new
mv new shop.sh
git add .
git commit -qm "Add the $1 fee"

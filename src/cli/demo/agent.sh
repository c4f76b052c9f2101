#!/bin/sh
# Stands in for an agent. Like any other, it is told its task's name and why it runs.
set -e
case $PCC_TASK:$PCC_RUN_REASON in
add-*:task)
    fee=${PCC_TASK#add-}
    {
        head -n 1 shop.sh
        echo "RATE_$fee=${#fee}"
        tail -n +2 shop.sh
        echo
        echo "${fee}_fee() { price; echo \"\$RATE_$fee\"; }"
    } >new
    mv new shop.sh
    git commit -qam "Add the $fee fee"
    ;;
rename-price:task)
    sed 's/^price()/net_price()/' base.sh >new
    mv new base.sh
    git commit -qam "Rename price to net_price"
    ;;
rename-price:check)
    sed 's/{ price;/{ net_price;/' shop.sh >new
    mv new shop.sh
    git commit -qam "Call net_price in the fees"
    ;;
*)
    echo "Should prices be shown in euros or in dollars?"
    ;;
esac

#!/bin/sh
set -e
echo "adding a discount to shop.sh"
cat >>shop.sh <<'END'
discounted() { echo $(($(price) * 9 / 10)); }
END
git commit -qam "Add a discount"
cat >test.sh <<'END'
. ./shop.sh
[ "$(discounted)" = 90 ]
END
sh test.sh
echo "its test passes"
git add test.sh
git commit -qm "Test the discount"

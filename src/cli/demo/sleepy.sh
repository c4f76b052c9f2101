#!/bin/sh
echo "Half of the manual" >MANUAL.md
echo "wrote MANUAL.md, and now stalls without committing it"
sleep 600

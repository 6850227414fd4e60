#!/bin/bash
echo "HIDDEN-TEST: the count is 2"
[ "$(cat /app/count.txt)" = 2 ] && reward=1 || reward=0
echo $reward >/logs/verifier/reward.txt

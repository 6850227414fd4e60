#!/bin/bash
echo "HIDDEN-TEST: 19 and 23 make 42"
[ "$(bash /app/add.sh 19 23)" = 42 ] && reward=1 || reward=0
echo "{\"reward\": $reward}" >/logs/verifier/reward.json

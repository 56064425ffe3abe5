#!/bin/sh
# A small live site rides through a grid event: a NATS server, a coordinator, and four nodes that
# each have a daemon and two simulated A100s. Three of them train, and one is idle.
#
# Usage: site.sh BUILD_FOLDER
set -eu
build=$(realpath "$1")
out=$build/demo-site
PATH=$PATH:/usr/sbin

rm -rf "$out"
mkdir -p "$out"
cd "$out"

started=
trap 'kill $started 2>/dev/null; wait' EXIT
trap exit INT TERM

nats-server --jetstream --store_dir store --addr 127.0.0.1 --port -1 --ports_file_dir . \
    --log nats.log &
started=$!
until url=$(grep -sho 'nats://[0-9.:]*' ./*.ports); do
    kill -0 "$started"
    sleep 0.1
done

echo node,safe_share,other_load >nodes.csv
for node in 1 2 3 4; do
    echo "node$node,500,300" >>nodes.csv
    cat >"node$node.ini" <<END
[metrics]
listen = off
[site]
nats = $url
node = node$node
safe_share = 500
state = $out/state$node
END
    chmod 644 "node$node.ini"
    job=$([ $node = 4 ] && echo true || echo "$build/example-pipeline 1000 16")
    "$build/wattshed" simulate --gpus 2 --seed $node --no-daemon -- sh -c \
        'setpriv --pdeathsig TERM $1 & exec "$0" --config "$2"' \
        "$build/wattshedd" "$job" "node$node.ini" >"node$node.log" 2>&1 &
    started="$started $!"
done

cat >events.csv <<END
start,end,limit
+22s,+37s,2.7kW
END

echo "The grid asks for 2.7 kW in place of 3.8 kW, from second 22 to 37. This takes 50 seconds."
"$build/wattshed" fleet serve nodes.csv --nats "$url" --budget 3.8kW --events events.csv \
    --ramp 9kW --grant-lifetime 4s --duration 50s >/dev/null
"$build/wattshed" fleet report --nats "$url" --event last --html report.html
echo "The page is $out/report.html"

#!/bin/sh
# Starts a Cluster of three primaries and weir, asks about 300 clients, and shows
# how many each primary holds. It needs redis-server, redis-cli, curl and weir.
set -eu
rules="$(cd "$(dirname "$0")" && pwd)/weir.yaml"
folder=$(mktemp -d)
started=
trap 'kill $started; wait; rm -rf "$folder"' EXIT

ports='7001 7002 7003'
for port in $ports; do
	redis-server --bind 127.0.0.1 --port "$port" --cluster-enabled yes --cluster-config-file "$port.conf" --dir "$folder" --save '' >/dev/null &
	started="$! $started"
done
sleep 1
redis-cli --cluster create 127.0.0.1:7001 127.0.0.1:7002 127.0.0.1:7003 --cluster-yes >/dev/null
for port in $ports; do
	until redis-cli -p "$port" cluster info | grep -q cluster_state:ok; do sleep 0.2; done
done

weir serve -c "$rules" &
started="$! $started"
curl -so /dev/null --retry 5 --retry-connrefused http://127.0.0.1:8081/healthz
for client in $(seq 300); do
	curl -so /dev/null -d "{\"rule\":\"everyone\",\"key\":\"client-$client\"}" http://127.0.0.1:8081/v1/check
done
for port in $ports; do
	echo "primary $port holds $(redis-cli -p "$port" --scan --pattern '*everyone@*' | wc -l) clients"
done

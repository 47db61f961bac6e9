#!/usr/bin/env bash
# Shows, outside the checkout, that three ways of getting weir each limit real
# requests: the .deb in dist/, go install, and a new module that imports the
# library. The last two fetch HEAD through a local git URL. Linux only.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
commit=$(git -C "$repo" rev-parse HEAD)
PATH=$PATH:/usr/sbin

work=$(mktemp -d)
chmod 755 "$work"
started=()
finish() {
	if ((${#started[@]})); then kill "${started[@]}" 2>/dev/null || true; fi
	wait
	chmod -R u+w "$work"
	rm -rf "$work"
}
trap finish EXIT
cd "$work"

# start LOG READY COMMAND... runs a server until the script ends, and waits for
# it to log READY.
start() {
	"${@:3}" >"$1" 2>&1 &
	started+=($!)
	for _ in $(seq 600); do
		if grep -q "$2" "$1"; then return; fi
		kill -0 $! 2>/dev/null || break
		sleep 0.1
	done
	cat "$1" >&2
	return 1
}

# url LOG LISTENER prints where that listener ended up.
url() { sed -n "s/.*listener=$2 url=\([^ ]*\).*/\1/p" "$1"; }

# expect WHAT SUMMARY PROBE-ARGUMENTS...
expect() {
	local summary
	summary=$(deb/usr/bin/weir probe "${@:3}" | grep '^Sent')
	if [[ $summary != *": $2." ]]; then
		echo "FAIL $1: $summary Expected $2." >&2
		return 1
	fi
	echo "ok   $1: $summary"
}

verify_deb() {
	local root=$work/deb port=$((22000 + RANDOM % 10000)) unprivileged=() command
	dpkg-deb -x "$repo"/dist/weir_*_"$(go env GOHOSTARCH)".deb "$root"
	lintian --fail-on error "$repo"/dist/weir_*_"$(go env GOHOSTARCH)".deb
	"$root/usr/bin/weir" version

	# The unit's own command and the starter file, on ports that the system picks.
	read -ra command < <(sed -n "/^ExecStart=/{s///; s|/usr/|$root&|; s|/etc/|$root&|; p}" "$root/lib/systemd/system/weir.service")
	sed -i 's/127.0.0.1:808[12]/127.0.0.1:0/' "$root/etc/weir/weir.yaml"
	mkdir -m 777 state
	if ((EUID == 0)); then unprivileged=(setpriv --reuid 65534 --regid 65534 --clear-groups); fi
	start deb.log listener=check "${unprivileged[@]}" env STATE_DIRECTORY="$work/state" "${command[@]}"
	sed -i "s|127.0.0.1:8081|$(url deb.log check | cut -d/ -f3)|" "$root/etc/nginx/weir/weir-http.conf"

	mkdir site && echo hello >site/index.html
	cat >"$root/etc/nginx/nginx.conf" <<-END
		daemon off;
		pid $work/nginx.pid;
		error_log stderr notice;
		events {}
		http {
		    access_log off;
		    $(for kind in client_body proxy fastcgi uwsgi scgi; do echo "${kind}_temp_path $work/$kind;"; done)
		    include weir/weir-http.conf;
		    include weir/weir-zones.conf;
		    upstream site_http { server unix:$work/site.sock; }
		    server {
		        listen 127.0.0.1:$port;
		        set \$weir_site site;
		        include weir/weir-front.conf;
		    }
		    server {
		        listen unix:$work/site.sock;
		        include weir/weir-site.conf;
		        root $work/site;
		    }
		}
	END
	start nginx.log 'start worker process' nginx -e stderr -c "$root/etc/nginx/nginx.conf"
	expect 'the .deb, behind nginx' '600 x 200 OK, 20 x 429 Too Many Requests' "http://127.0.0.1:$port/" -n 620 -c 4
}

# use_local_git makes the module's path lead to this checkout, with a module
# cache of its own that is filled from the usual one.
use_local_git() {
	GOPROXY=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
	export GOPROXY GOMODCACHE=$work/modules GOPRIVATE=github.com/weirlimit GOBIN=$work/bin GOWORK=off
	export GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1
	export GIT_CONFIG_KEY_0=url.file://$repo.insteadOf GIT_CONFIG_VALUE_0=https://github.com/weirlimit/weir
}

verify_library() {
	mkdir app
	cat >app/main.go <<-'END'
		package main

		import (
			"log"
			"net"
			"net/http"

			"github.com/weirlimit/weir"
		)

		func main() {
			limiter, err := weir.New(weir.Config{})
			if err != nil {
				log.Fatal(err)
			}
			hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte("hello\n")) })
			http.Handle("/limited", limiter.Limit("limited", "5/m")(hello))
			http.Handle("/", hello)
			socket, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				log.Fatal(err)
			}
			log.Printf("listener=app url=http://%s", socket.Addr())
			log.Fatal(http.Serve(socket, nil))
		}
	END
	(cd app && go mod init example.com/app 2>/dev/null && go get "github.com/weirlimit/weir@$commit" && go install)
	start app.log listener=app bin/app
	expect 'a new module' '5 x 200 OK, 15 x 429 Too Many Requests' "$(url app.log app)/limited"
}

verify_go_install() {
	go install "github.com/weirlimit/weir/cmd/weir@$commit" 2> >(grep -v '^go: downloading' >&2)
	bin/weir version
	start gateway.log listener=gateway bin/weir serve --listen 127.0.0.1:0 --upstream "$(url app.log app)" --limit 10/60s --ban 100s
	expect 'go install' '10 x 200 OK, 10 x 403 Forbidden' "$(url gateway.log gateway)"
}

verify_deb
use_local_git
verify_library
verify_go_install

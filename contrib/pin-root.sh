#!/bin/sh
# Makes the modules here require the root module as it is at a commit that has been
# pushed, by default origin/main. Run it after a change that their users should get.
set -eu
cd "$(dirname "$0")"
version=$(TZ=UTC git log -1 --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=v0.0.0-%cd-%h "${1:-origin/main}")
for module in */; do
	(cd "$module" && go mod edit -require="github.com/weirlimit/weir@$version" && go mod tidy)
done
echo "$version"

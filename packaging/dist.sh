#!/usr/bin/env bash
# Builds dist/: a static binary and an archive for each platform, and a .deb for
# each Linux one. PLATFORMS, VERSION and MAINTAINER override the defaults.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}
maintainer=${MAINTAINER:-weir packagers <packagers@example.org>}
if [[ -z ${VERSION:-} ]]; then
	# Without a tag, a version that sorts by date and below every release.
	VERSION=$(git describe --tags --match 'v[0-9]*' 2>/dev/null ||
		TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format='0.0.0+%cd.%h' 2>/dev/null || echo 0.0.0)
fi
version=${VERSION#v}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# put MODE SOURCE TARGET
put() { mkdir -p "$(dirname "$3")" && install -m "$1" "$2" "$3"; }

# put_manual FOLDER copies the manual and the files that it links to.
put_manual() {
	mkdir -p "$1"
	find . \( -path './README.md' -o -path './CHANGELOG.md' -o -path './docs/*' -o -path './deploy/*' -o -path './examples/*' \) \
		-type f ! -name '*_test.go' | while read -r file; do put 644 "$file" "$1/$file"; done
}

# licenses prints those of weir, of Go and of every module in the binary.
licenses() {
	{
		go list -deps -f '{{with .Module}}{{.Path}} {{.Dir}}{{end}}' ./cmd/weir | sort -u
		echo "Go $(go env GOROOT)"
	} | while read -r name dir; do
		printf '\n==== %s\n\n' "$name"
		find -H "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cat {} +
	done
}

# archive OS ARCH BINARY
archive() {
	local name=weir_${version}_$1_$2
	put 755 "$3" "$stage/$name/$(basename "$3")"
	put 644 "$stage/LICENSES" "$stage/$name/LICENSES"
	put_manual "$stage/$name"
	if [[ $1 == windows ]]; then
		(cd "$stage" && zip -qr - "$name") >"dist/$name.zip"
	else
		tar -C "$stage" -czf "dist/$name.tar.gz" "$name"
	fi
}

# deb ARCH BINARY
deb() {
	local root=$stage/deb-$1 file
	local doc=$root/usr/share/doc/weir changelog=changelog
	# Debian reads what follows a hyphen as its own revision.
	if [[ $version == *-* ]]; then changelog=changelog.Debian; fi
	put 755 "$2" "$root/usr/bin/weir"
	put 644 packaging/weir.yaml "$root/etc/weir/weir.yaml"
	put 600 packaging/deb/default "$root/etc/default/weir"
	put 644 packaging/weir.service "$root/lib/systemd/system/weir.service"
	for file in deploy/nginx/*.conf; do put 644 "$file" "$root/etc/nginx/weir/${file##*/}"; done
	put 644 "$stage/bash" "$root/usr/share/bash-completion/completions/weir"
	put 644 "$stage/zsh" "$root/usr/share/zsh/vendor-completions/_weir"
	put 644 "$stage/fish" "$root/usr/share/fish/vendor_completions.d/weir.fish"
	put 644 packaging/deb/lintian-overrides "$root/usr/share/lintian/overrides/weir"
	put 644 packaging/deb/copyright "$doc/copyright"
	put_manual "$doc"
	gzip -9n <"$stage/LICENSES" >"$doc/LICENSES.gz"
	printf 'weir (%s) unstable; urgency=medium\n\n  * See CHANGELOG.md.\n\n -- %s  %s\n' "$version" "$maintainer" "$(LC_ALL=C date '+%a, %d %b %Y %T %z')" |
		gzip -9n >"$doc/$changelog.gz"

	for file in postinst prerm postrm; do put 755 "packaging/deb/$file" "$root/DEBIAN/$file"; done
	(cd "$root" && find etc -type f | sort | sed 's|^|/|') >"$root/DEBIAN/conffiles"
	sed -e "s|@VERSION@|$version|" -e "s|@ARCH@|$1|" -e "s|@MAINTAINER@|$maintainer|" \
		-e "s|@SIZE@|$(du -sk "$root" | cut -f1)|" packaging/deb/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zxz --build "$root" "dist/weir_${version}_$1.deb" >/dev/null
}

rm -rf dist
mkdir dist
licenses >"$stage/LICENSES"
for shell in bash zsh fish; do go run ./cmd/weir completion "$shell" >"$stage/$shell"; done

for platform in $platforms; do
	os=${platform%/*} arch=${platform#*/}
	echo "Building weir $version for $platform"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -buildvcs=auto -o "dist/${os}_$arch/" \
		-ldflags "-s -w -X github.com/weirlimit/weir/internal/cli.version=$version" ./cmd/weir
	archive "$os" "$arch" "dist/${os}_$arch"/weir*
	if [[ $os == linux ]]; then deb "$arch" "dist/${os}_$arch/weir"; fi
done

cd dist
{ sha256sum weir_* 2>/dev/null || shasum -a 256 weir_*; } >SHA256SUMS
ls -1 weir_*

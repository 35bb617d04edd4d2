#!/usr/bin/env bash
# Builds the release in dist/. Run it as `make dist`.
set -euo pipefail
export VERSION=${VERSION#v} CGO_ENABLED=0
stage=dist/stage
rm -rf dist
mkdir -p $stage/completions
cp -R README.md LICENSE docs $stage/
mkdir $stage/examples
cp -R examples/mirrord.yaml examples/mirrord.service examples/monitoring $stage/examples/
for shell in bash zsh fish; do
  go run -trimpath ./cmd/mirrord completion $shell >$stage/completions/mirrord.$shell
done

for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
  os=${platform%/*} arch=${platform#*/}
  GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=v$VERSION" -o $stage/mirrord ./cmd/mirrord
  tar -C $stage -czf "dist/mirrord_${VERSION}_${os}_$arch.tar.gz" mirrord README.md LICENSE docs examples completions
  if [ "$os" = linux ]; then
    for format in deb rpm; do
      ARCH=$arch "$NFPM" package --config packaging/nfpm.yaml --packager $format --target dist/
    done
  fi
done
rm -r $stage
cd dist
sum=sha256sum
command -v sha256sum >/dev/null || sum="shasum -a 256"
$sum mirrord* >checksums.txt

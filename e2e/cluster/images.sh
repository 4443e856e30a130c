#!/usr/bin/env bash
# Loads into the node what the Dockerfile would build, and stand-ins for postgres and busybox, from this machine's programs.
set -euo pipefail
cd "$(dirname "$0")/../.."

# Takes a name with its tag, and then umoci's settings. The files are in $WORK/rootfs.
load() {
  local layout=$WORK/layout name=${1%:*} tag=${1#*:}
  shift
  umoci init --layout "$layout"
  umoci new --image "$layout:$tag"
  tar -C "$WORK/rootfs" -cf "$WORK/layer.tar" .
  umoci raw add-layer --image "$layout:$tag" "$WORK/layer.tar"
  umoci config --image "$layout:$tag" "$@"
  tar -C "$layout" -c . | ctr -n k8s.io images import --base-name "docker.io/library/$name" - >/dev/null
  rm -r "$layout" "$WORK/rootfs" "$WORK/layer.tar"
}

own() {
  local stage
  stage=$(sed -n "/ AS $1\$/,/^ENTRYPOINT/p" Dockerfile)
  scripts/rootfs "$WORK/rootfs" "$2"
  load "$1:0.1.0" --config.user "$(grep -oP '^USER \K.*' <<<"$stage")" --config.entrypoint "$(grep -oP '^ENTRYPOINT \["\K[^"]*' <<<"$stage")"
}

shell() {
  install -D -t "$WORK/rootfs/bin" "$(command -v busybox)"
  for name in $(busybox --list | grep -vx busybox); do ln -sf busybox "$WORK/rootfs/bin/$name"; done
}

own picket target/debug/picket
own picket-sidecar target/debug/picket-sidecar
own picket-lock /usr/sbin/nft
shell
load pause:1 --config.entrypoint /bin/sleep --config.cmd infinity
shell
load busybox:1

postgres=$(printf '%s\n' /usr/lib/postgresql/* | sort -V | tail -1)
scripts/rootfs "$WORK/rootfs" "$postgres"/bin/{postgres,initdb,pg_ctl,pg_isready,pg_dump,pg_restore,createdb,dropdb}
shell
tar -C / -c "${postgres#/}" usr/share/postgresql usr/share/zoneinfo | tar -C "$WORK/rootfs" -x
echo postgres:x:999:999::/:/bin/sh >"$WORK/rootfs/etc/passwd"
load postgres:17 --config.env "PATH=$postgres/bin:/bin"

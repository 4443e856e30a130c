#!/usr/bin/env bash
# The steps of docs/kubernetes.md and more, on the cluster that node.sh has made. It judges by what the server received.
set -euo pipefail
cd "$(dirname "$0")/../.."
exec </dev/null
trap '[ $? = 0 ] || { kubectl get pods -A; kubectl get events -A --field-selector type=Warning | tail -20; echo FAILED; }' EXIT

step() { echo "== ${SECONDS}s: $*"; }
picket() { kubectl -n picket exec -i deployment/picket -- picket "$@"; }
# Runs a command until its output has a pattern.
expect() {
  local pattern=$1 output
  shift
  for _ in $(seq 90); do
    output=$("$@" 2>&1) || true
    grep -E -m1 -- "$pattern" <<<"$output" | cut -c -200 && return
    sleep 1
  done
  echo "$* never said $pattern: $output" >&2
  return 1
}
inside() { kubectl -n "$1" exec agent -c agent -- sh -ec "$2"; }
call() {
  local body='{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"reputation__check_ip","arguments":'$1'}}'
  echo "wget -qO- --header 'Content-Type: application/json' --post-data '$body' \$PICKET_MCP_URL"
}
received() { cat /var/lib/kubelet/pods/*/volumes/kubernetes.io~empty-dir/data/reputation.jsonl | grep -c -- "$1"; }
stored() { picket audit search --json --limit 100000 | grep -c -- "$1"; }
review() { picket review approve "$(expect '"id"' picket review list --json | grep -oP '"id":\K\d+')"; }

step "install, under the restricted Pod Security profile"
for namespace in picket agents; do
  kubectl create namespace $namespace
  kubectl label namespace $namespace pod-security.kubernetes.io/enforce=restricted
done
kubectl label namespace picket picket.dev/inject=enabled
helm install picket charts/picket -n picket --wait
helm test picket -n picket | grep Phase

step "register and approve a server"
kubectl apply -f charts/examples/server.yaml -f charts/examples/registry.yaml
kubectl -n tools rollout status deployment/reputation --timeout=60s
expect '^Intake report' picket server review reputation --reader
picket server except reputation publisher audience reach version on-call --until "$(date -d '+7 days' +%F)" --reason trial
picket server approve reputation --reader --yes | tail -1
review
kubectl wait mcpserver/reputation --for=condition=Ready
kubectl get picket

step "an agent calls a tool, and is refused another call"
kubectl label namespace agents picket.dev/inject=enabled
kubectl -n agents apply -f charts/examples/agent.yaml
kubectl -n agents wait pod/agent --for=condition=Ready --timeout=60s
inside agents "$(call '{"ip":"203.0.113.1"}')"
expect '^1$' received 203.0.113.1
expect '"isError":true' inside agents "$(call '{"ip":7}')"
expect '"caller":"agents/default"' picket audit search --decision refused --json
inside agents '! test -e /run/picket && ! test -e /var/lib/picket'

step "a Job finishes, and its record is stored"
security='{"runAsUser":1000,"runAsNonRoot":true,"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"seccompProfile":{"type":"RuntimeDefault"}}'
kubectl -n agents create job once --image busybox:1 --dry-run=client -o json -- sh -c "$(call '{"ip":"203.0.113.2"}')" |
  kubectl patch --local -f - -o json --type json -p '[{"op":"add","path":"/spec/template/spec/containers/0/securityContext","value":'"$security"'}]' |
  kubectl apply -f -
kubectl -n agents wait job/once --for=condition=Complete --timeout=60s
expect '^1$' received 203.0.113.2
expect '^1$' stored 203.0.113.2

step "roll the control plane under calls"
inside agents "until test -e /dev/shm/stop; do $(call '{"ip":"203.0.113.3"}') || echo failed; echo; sleep 0.1; done" >"$WORK/calls" &
helm upgrade picket charts/picket -n picket --set controlPlane.podAnnotations.rolled=once --wait >/dev/null
expect '^2$' sh -c 'kubectl -n picket get pods -l app.kubernetes.io/component=control-plane -o name | wc -l'
inside agents 'touch /dev/shm/stop'
wait $!
calls=$(grep -c . "$WORK/calls")
failed=$(grep -cE '^failed|"isError":true|"error"' "$WORK/calls" || true)
echo "$calls calls, $failed failed"
[ "$failed" = 0 ] && [ "$calls" -gt 20 ] || exit 1
expect "^$calls\$" received 203.0.113.3
expect "^$calls\$" stored 203.0.113.3

step "the lock"
kubectl create namespace locked
kubectl label namespace locked picket.dev/inject=locked
kubectl patch profile triage --type merge -p '{"spec":{"serviceAccounts":["agents/default","locked/*"]}}'
review
kubectl -n locked apply -f charts/examples/agent.yaml
kubectl -n locked wait pod/agent --for=condition=Ready --timeout=60s
direct='nc -w 3 reputation.tools.svc 9100 && echo reached || echo kept in'
expect reached inside agents "$direct"
expect 'kept in' inside locked "$direct"
expect ' 403 ' inside locked "(printf 'CONNECT reputation.tools.svc:9100 HTTP/1.1\r\n\r\n'; sleep 1) | nc 127.0.0.1 7409"
inside locked "$(call '{"ip":"203.0.113.4"}')"
expect '^1$' received 203.0.113.4

step "disconnect"
picket disconnect reputation --reason trial --wait
for namespace in agents locked; do expect disconnect inside $namespace "$(call '{"ip":"203.0.113.5"}')"; done
expect '^0$' received 203.0.113.5

step "uninstall and install again, and restore a backup"
kubectl -n picket exec picket-postgres-0 -- pg_dump -Fc >"$WORK/picket.dump"
helm uninstall picket -n picket --wait
helm install picket charts/picket -n picket --wait >/dev/null
expect disconnected picket server list
kubectl -n picket scale deployment/picket --replicas 0
kubectl -n picket wait pod -l app.kubernetes.io/component=control-plane --for=delete
kubectl -n picket exec picket-postgres-0 -- sh -c 'dropdb --maintenance-db template1 postgres && createdb --maintenance-db template1 postgres'
kubectl -n picket exec -i picket-postgres-0 -- pg_restore -d postgres <"$WORK/picket.dump"
kubectl -n picket scale deployment/picket --replicas 2
expect disconnected picket server list
expect "^$calls\$" stored 203.0.113.3
picket audit verify
step "all held"
